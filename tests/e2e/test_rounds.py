"""When rounds run, the process that runs them, and changes of configuration."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import QUICK_MODEL, START, is_running, plant_rows, plant_values, run, wait_until

ENDLESS_MODEL = QUICK_MODEL.replace("steps = 300", "steps = 100000000")


def wait_for_text(daemon, text):
    return daemon.wait_for_model("y", lambda status: text in status["waiting_for"], text)


def test_status_says_what_is_lacking_until_the_first_model_comes(daemon):
    assert daemon.model("y")["waiting_for"] == 'samples of "a"'
    daemon.client.ok("write", samples=plant_rows(29))
    status = daemon.model("y")
    assert (status["version"], status["waiting_for"]) == (0, "labelled rows: 29 of 30")
    assert "29 of 30" in daemon.client.refused("training", "train", model="y")
    daemon.client.ok("write", samples=plant_rows(1, first=29))
    assert daemon.wait_for_version("y")["last_round"]["rows"] == 30


def test_a_misspelt_channel_gets_the_nearest_real_name(start_daemon):
    daemon = start_daemon("[model y]\ninputs = temprature\ntarget = y\nstep = 1h\n")
    daemon.client.ok("write", values={"temperature": 20, "y": 1})
    assert 'did you mean "temperature"' in daemon.model("y")["waiting_for"]


def test_rows_left_out_are_counted_and_late_inputs_complete_them(daemon):
    samples = plant_rows(40)
    for sample in samples[10:]:
        sample["values"]["b"] = None
    daemon.client.ok("write", samples=samples)
    status = wait_for_text(daemon, "10 of 30; rows left out: 30 lack the input b")
    assert status["last_round"]["left_out"] == [{"channel": "b", "missing": "input", "rows": 30}]

    late = [{"time": s["time"], "values": {"b": s["values"]["b"]}} for s in plant_rows(40)]
    daemon.client.ok("write", samples=late)
    assert daemon.wait_for_version("y")["last_round"]["rows"] == 40


def test_a_label_in_an_unfinished_step_counts_once_the_step_ends(start_daemon):
    daemon = start_daemon(QUICK_MODEL.replace("1h", "1s"))
    newest = time.time() + 1
    samples = [{"time": newest - i, "values": plant_values(i)} for i in range(30)]
    daemon.client.ok("write", samples=samples)
    assert daemon.wait_for_version("y")["last_round"]["rows"] == 30


def test_a_round_comes_when_it_is_due_but_only_with_a_new_label(start_daemon):
    daemon = start_daemon(QUICK_MODEL + "retrain_every = 1s\n")
    daemon.client.ok("write", samples=plant_rows(100))
    daemon.wait_for_version("y")
    daemon.client.ok("write", samples=plant_rows(100))
    daemon.client.ok("write", values={"a": 1})
    status = daemon.model("y")
    assert (status["waiting_for"], status["next_round_at"]) == ("new labels", None)
    daemon.client.ok("write", time=START, values={"y": 11})
    assert daemon.wait_for_version("y", 2)["last_round"]["rows"] == 100


def test_a_round_comes_early_when_the_rows_have_doubled_also_after_a_restart(trained):
    trained.client.ok("write", samples=plant_rows(199, first=200))
    trained.restart(signal.SIGKILL)
    status = trained.model("y")
    assert status["version"] == 1 and status["waiting_for"].startswith("its next round, in")
    trained.client.ok("write", samples=plant_rows(1, first=399))
    assert trained.wait_for_version("y", 2)["last_round"]["rows"] == 400


def test_an_import_holds_rounds_back_and_its_end_brings_one(trained):
    importer = trained.connect()
    importer.ok("write", samples=plant_rows(300, first=200), import_end=False)
    assert trained.model("y")["waiting_for"] == "an import to end"
    importer.ok("write", samples=plant_rows(10, first=500), import_end=True)
    assert trained.wait_for_version("y", 2)["last_round"]["rows"] == 510
    importer.ok("write", samples=plant_rows(1, first=510), import_end=True)
    assert trained.wait_for_version("y", 3)["last_round"]["rows"] == 511
    importer.ok("write", samples=plant_rows(1, first=510), import_end=True)
    assert trained.model("y")["waiting_for"] == "new labels"


def test_an_importer_that_goes_away_holds_nothing_back(daemon):
    importer = daemon.connect()
    importer.ok("write", samples=plant_rows(100), import_end=False)
    importer.close()
    assert daemon.wait_for_version("y")["last_round"]["rows"] == 100


def test_train_reports_its_round(trained):
    reply = trained.client.ok("train", model="y")
    assert (reply["promoted"], reply["version"], reply["rows"]) == (True, 2, 200)
    assert reply["reason"] and reply["backend"] == trained.model("y")["backend"]


def test_the_trainer_is_kept_for_the_next_round_and_exits_when_idle(trained):
    trained.client.ok("train", model="y")
    (trainer,) = trained.trainers()
    trained.client.ok("train", model="y")
    assert trained.trainers() == [trainer]
    trained.configure("[training]\nkeep_warm = 0s\n" + QUICK_MODEL)
    trained.client.ok("reload")
    trained.client.ok("train", model="y")
    wait_until(lambda: not is_running(trainer), "the idle trainer to exit")
    assert trained.client.ok("train", model="y")["version"] == 5


def cpu_seconds(pid):
    user_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11]
    return int(user_ticks) / os.sysconf("SC_CLK_TCK")


def start_endless_round(daemon):
    """Returns the trainer's process id, once it is well past reading its rows."""
    daemon.configure("[training]\ndevice = cpu\n" + ENDLESS_MODEL)
    daemon.restart()
    (trainer,) = wait_until(daemon.trainers, "the trainer")
    wait_until(lambda: cpu_seconds(trainer) > 0.5, "the training")
    assert daemon.model("y")["training"]
    return trainer


def open_files(pid):
    return [os.path.realpath(link) for link in Path(f"/proc/{pid}/fd").iterdir()]


def test_the_trainer_keeps_low_lets_go_of_the_database_and_dies_with_the_daemon(trained):
    trainer = start_endless_round(trained)
    own_priority = os.getpriority(os.PRIO_PROCESS, trained.process.pid)
    assert os.getpriority(os.PRIO_PROCESS, trainer) == min(own_priority + 10, 19)
    assert not any("tanhd.db" in file for file in open_files(trainer))
    assert trained.client.ok("predict", model="y", at=START)["version"] == 1
    trained.stop(signal.SIGKILL)
    wait_until(lambda: not is_running(trainer), "the trainer to die")


def test_a_killed_trainer_fails_its_round_and_the_old_model_goes_on_serving(trained):
    os.kill(start_endless_round(trained), signal.SIGKILL)
    status = trained.wait_for_model("y", lambda s: "error" in s["last_round"], "the failure")
    assert "killed by signal 9" in status["last_round"]["error"]["message"]
    wait_until(lambda: "killed by signal 9" in trained.ctl("history", "y").stdout, "its entry")
    assert trained.client.ok("predict", model="y", at=START)["version"] == 1


def test_stopping_in_mid_round_tells_the_client_that_waits(trained):
    trainer = start_endless_round(trained)
    asker = trained.connect()
    asker.send({"op": "status"}, {"op": "train", "model": "y"})
    assert asker.receive()["ok"]
    trained.process.terminate()
    assert "stopping" in asker.receive()["error"]["message"]
    wait_until(lambda: not is_running(trainer), "the trainer to die")
    trained.process.wait()


def test_a_run_that_diverges_replaces_nothing_and_is_not_retried_at_once(trained):
    trained.configure(
        QUICK_MODEL + "recipe = plain\nlearning_rate = 1\nlayers = dense(4), dense(4), dense(1)\n"
    )
    huge = {"a": 1e30, "b": 1e30, "y": 1e30}
    trained.client.ok("write", time=START, values=huge)
    trained.client.ok("reload")
    status = trained.wait_for_model("y", lambda s: not s["last_round"]["promoted"], "a refusal")
    assert "diverged" in status["last_round"]["reason"] and status["version"] == 1
    assert not trained.client.ok("train", model="y")["promoted"]


def test_a_first_run_that_diverges_is_retried_only_after_a_while(start_daemon):
    daemon = start_daemon(QUICK_MODEL + "learning_rate = 1e9\n")
    daemon.client.ok("write", samples=plant_rows(200))
    status = wait_for_text(daemon, "the last round was refused: training diverged")
    assert status["version"] == 0 and status["waiting_for"].startswith("its next round, in")


def test_an_outdated_model_serves_by_its_own_recipe_until_it_is_replaced(trained):
    before = trained.client.ok("predict", model="y", at=START)
    trained.configure(QUICK_MODEL.replace("a, b", "a, c"))
    trained.process.send_signal(signal.SIGHUP)
    wait_for_text(trained, 'samples of "c"')
    for _ in range(2):
        assert trained.model("y")["outdated"]
        assert trained.client.ok("predict", model="y", at=START) == {**before, "outdated": True}
        trained.restart()

    late = [{"time": s["time"], "values": {"c": s["values"]["b"]}} for s in plant_rows(200)]
    trained.client.ok("write", samples=late)
    assert not trained.wait_for_version("y", 2)["outdated"]
    assert "outdated" not in trained.client.ok("predict", model="y", inputs={"a": 0, "c": 0.5})


def test_a_reload_adds_and_removes_models_and_retrains_only_what_changed(trained):
    extra = "[model b]\ninputs = a, y\ntarget = b\nstep = 1h\nsteps = 50\n"
    trained.configure(QUICK_MODEL + extra)
    trained.ctl("reload")
    trained.wait_for_version("b")
    trained.configure(QUICK_MODEL + extra.replace("50", "60"))
    trained.ctl("reload")
    assert trained.wait_for_version("b", 2)["last_round"]["steps"] == 60
    trained.configure(QUICK_MODEL)
    trained.ctl("reload")
    assert trained.client.refused("unknown_model", "predict", model="b")
    assert trained.model("y")["version"] == 1


def test_a_bad_file_changes_nothing(trained):
    trained.configure(QUICK_MODEL + "windw = 10\n")
    for result in (
        trained.ctl("reload", status=2),
        run("tanhd", "-c", trained.config, "--check", status=2),
    ):
        assert "tanhd.ini:12" in result.stderr and '"window"' in result.stderr
    # The trainer goes by the settings in effect, not by the file.
    assert trained.client.ok("train", model="y")["rows"] == 200


def test_a_new_socket_is_said_to_need_a_restart(daemon):
    daemon.config.write_text("[daemon]\nstate = state\nsocket = moved.sock\n")
    assert "next start" in daemon.ctl("reload").stderr
    assert daemon.connect().ok("status")["models"] == {}


def test_a_round_is_over_for_the_request_that_follows_its_reply(trained):
    ask = {"op": "predict", "model": "new"}
    trained.configure(QUICK_MODEL + QUICK_MODEL.replace("model y", "model new") + "min_rows = 999")
    trained.client.ok("reload")
    trained.client.send({"op": "train", "model": "new"}, ask)
    assert "too few" in trained.client.receive()["error"]["message"]
    assert "waiting for labelled rows" in trained.client.receive()["error"]["message"]

    trained.client.send({"op": "train", "model": "y"}, {"op": "status"})
    assert trained.client.receive()["promoted"]
    assert not trained.client.receive()["models"]["y"]["training"]


# Its steps take over a minute on any back end. That is far too slow beside this retrain_every, while
# a fast GPU would stay within the 15 minutes that are allowed otherwise.
SLOW_MODEL = QUICK_MODEL.replace("model y", "model slow").replace("300", "1000000000")
SLOW_MODEL += "retrain_every = 1m\n"


def add_slow_model(daemon):
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.wait_for_version("y")
    daemon.client.ok("pause")
    daemon.configure(QUICK_MODEL + SLOW_MODEL)
    daemon.client.ok("reload")
    daemon.wait_for_model("slow", lambda status: status["training"], "the slow round")


def only_trainer(daemon):
    """One that has been abandoned may take a moment to end."""
    return wait_until(lambda: len(pids := daemon.trainers()) == 1 and pids[0], "one trainer")


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


def test_a_slow_round_makes_way_for_other_models_and_is_reported(daemon):
    add_slow_model(daemon)
    slow = only_trainer(daemon)
    assert daemon.client.ok("train", model="y")["promoted"]
    wait_until(lambda: "far too slow" in daemon.log(), "the warning")
    status = daemon.client.ok("status")
    assert status["models"]["slow"]["training"]
    assert any("slow is far too slow" in each["message"] for each in status["problems"])
    assert daemon.log().count("far too slow") == 1
    wait_until(lambda: process_state(slow) != "T", "the slow round to go on")


def test_of_two_slow_rounds_only_one_works_and_a_stop_ends_both(daemon):
    add_slow_model(daemon)
    only_trainer(daemon)
    # Until then, a GPU's trainer would take the other round too.
    wait_until(lambda: "far too slow" in daemon.log(), "the warning")
    daemon.configure(QUICK_MODEL + SLOW_MODEL + SLOW_MODEL.replace("slow", "slower"))
    daemon.client.ok("reload")
    wait_until(lambda: len(daemon.trainers()) == 2, "both trainers")
    trainers = daemon.trainers()
    wait_until(lambda: [process_state(pid) for pid in trainers].count("T") == 1, "one to be held")
    assert daemon.client.ok("train", model="y")["promoted"]
    daemon.stop()
    wait_until(lambda: not any(map(is_running, trainers)), "the trainers to end")


@pytest.mark.parametrize("after", ["", SLOW_MODEL.replace("1000000000", "100")])
def test_a_reload_abandons_the_round_of_a_removed_or_changed_model(daemon, after):
    add_slow_model(daemon)
    slow = only_trainer(daemon)
    daemon.configure(QUICK_MODEL + after)
    daemon.client.ok("reload")
    wait_until(lambda: not is_running(slow), "that trainer to end")
    if after:
        assert daemon.wait_for_version("slow")["last_round"]["steps"] == 100


def test_a_request_behind_an_abandoned_round_sees_the_whole_new_configuration(daemon):
    add_slow_model(daemon)
    daemon.client.ok("pause")
    asker = daemon.connect()
    asker.send({"op": "train", "model": "slow"}, {"op": "status"}, {"op": "status", "model": "y"})
    daemon.wait_for_model("slow", lambda status: status["training"], "the round")
    daemon.configure(QUICK_MODEL.replace("model y", "model new") + QUICK_MODEL)
    daemon.client.ok("reload")
    assert "removed" in asker.receive()["reason"]
    assert [list(asker.receive()["models"]) for _ in range(2)] == [["new", "y"], ["y"]]


def test_status_is_right_as_soon_as_a_reload_has_replied(trained):
    for config in ("", QUICK_MODEL):
        trained.configure(config)
        trained.client.send({"op": "reload"}, {"op": "status"})
        replies = [trained.client.receive(), trained.client.receive()]
    assert replies[1]["models"]["y"]["prediction"]["error"]["code"] == "missing_input"


def test_a_round_that_has_long_been_due_is_a_problem(start_daemon, clocks):
    names = ["slow", "slower", "slowest"]
    slow = "".join(SLOW_MODEL.replace("slow", name) for name in names)
    daemon = start_daemon("[training]\ndevice = cpu\n" + slow, env=clocks.env)
    daemon.client.ok("write", samples=plant_rows(200))
    for name in names:
        daemon.wait_for_model(name, lambda status: status["training"], "its round")
    daemon.configure("[training]\ndevice = cpu\n" + slow + QUICK_MODEL)
    daemon.client.ok("reload")

    def is_overdue():
        clocks.advance(60)
        problems = daemon.client.ok("status")["problems"]
        time.sleep(0.05)
        return any("round of y has been due" in each["message"] for each in problems)

    wait_until(is_overdue, "the problem")
    assert daemon.log().count("round of y has been due") == 1
