"""Verdicts, history, rollbacks, pauses and adoption."""

import base64
import signal

import pytest
from harness import QUICK_MODEL, START, plant_rows, plant_values, run, wait_until, write_table

INPUTS = {"a": 1, "b": 0.5}


def mirrored(samples):
    """The same samples with labels from a sensor that is wired backwards."""
    return [{**s, "values": {**s["values"], "y": 22 - s["values"]["y"]}} for s in samples]


def history(daemon):
    return daemon.client.ok("history", model="y")["rounds"]


def verdicts(daemon):
    return [(entry["cause"], entry["verdict"], entry["version"]) for entry in history(daemon)]


def answer(daemon):
    return daemon.client.ok("predict", model="y", rows=[[1, 0.5]])


@pytest.fixture
def fit(tmp_path):
    """fit(samples, *settings) gives the path of a model that was made elsewhere."""

    def fit(samples, *settings):
        (tmp_path / "fit.ini").write_text(QUICK_MODEL)
        write_table(tmp_path / "fit.csv", [{"time": s["time"], **s["values"]} for s in samples])
        changes = [f"--set={setting}" for setting in settings]
        command = ["fit", "-c", "fit.ini", "y", "fit.csv", "-o", "y.safetensors", *changes]
        run("tanhctl", *command, cwd=tmp_path, env={"XDG_CACHE_HOME": str(tmp_path)})
        return tmp_path / "y.safetensors"

    return fit


def test_a_round_is_judged_on_new_rows_and_history_has_the_numbers(trained):
    trained.client.ok("write", samples=plant_rows(100, first=200))
    reply = trained.client.ok("train", model="y")
    assert (reply["promoted"], reply["scores"]["rows"], reply["rows"]) == (True, 45, 300)
    assert sum(reply["shares"].values()) == pytest.approx(1)
    trained.restart(signal.SIGKILL)
    assert verdicts(trained) == [("first", "promoted", 1), ("asked", "promoted", 2)]
    assert history(trained)[1]["scores"] == reply["scores"]
    assert reply["reason"] in trained.ctl("history", "y").stdout


def test_a_round_on_spoilt_labels_is_refused_unless_forced(trained):
    trained.client.ok("write", samples=mirrored(plant_rows(200)) + plant_rows(30, first=200))
    reply = trained.client.ok("train", model="y")
    assert (reply["promoted"], reply["version"]) == (False, 1)
    assert reply["scores"]["candidate"] > 10 * reply["scores"]["incumbent"]
    assert trained.model("y")["last_round"]["verdict"] == "refused"
    assert "stays at version 1" in trained.ctl("train", "y").stdout
    assert trained.ctl_json("train", "y", "--force")["version"] == 2


@pytest.mark.parametrize("others", [0, 20])
def test_a_version_that_does_worse_on_live_labels_is_rolled_back(trained, others):
    """Among many models, a predecessor is read from the store whenever it is needed."""
    idle = "[model m{}]\ninputs = none\ntarget = nothing\nstep = 1h\n"
    trained.configure(QUICK_MODEL + "".join(idle.format(i) for i in range(others)))
    trained.client.ok("reload")
    good = answer(trained)
    trained.client.ok("write", samples=mirrored(plant_rows(200)))
    assert trained.client.ok("train", model="y")["promoted"]  # There is no row to judge by.
    trained.restart(signal.SIGKILL)
    listener = trained.connect()
    listener.ok("subscribe", events=["model"])
    assert listener.receive()["version"] == 2

    trained.client.ok("write", samples=plant_rows(15, first=200))
    assert trained.model("y")["version"] == 2
    trained.client.ok("write", samples=plant_rows(1, first=215))
    assert listener.receive()["version"] == 1
    assert answer(trained) == good and not trained.model("y")["pinned"]
    entry = history(trained)[-1]
    assert (entry["verdict"], entry["replaced"], entry["scores"]["rows"]) == ("rolled_back", 2, 16)
    assert "rolled back to version 1" in trained.log()


def test_a_rollback_pins_its_version_until_resume_even_across_a_restart(trained):
    first = answer(trained)
    for count in (10, 20):
        trained.client.ok("write", samples=plant_rows(count, first=200))
        trained.client.ok("train", model="y")
    assert trained.client.ok("rollback", model="y")["version"] == 2
    assert "pinned to version 1" in trained.ctl("rollback", "y").stdout
    assert "no version before 1" in trained.client.refused("bad_request", "rollback", model="y")
    assert "no version 9" in trained.ctl("rollback", "y", "9", status=1).stderr
    trained.ctl("rollback", "y", "one", status=2)

    trained.client.ok("write", samples=plant_rows(400, first=200), import_end=True)
    trained.restart(signal.SIGKILL)
    reply = trained.client.ok("train", model="y")
    assert not reply["promoted"] and "pinned" in reply["reason"]
    status = trained.model("y")
    assert status["pinned"] and "resume" in status["waiting_for"] and answer(trained) == first

    assert trained.client.ok("rollback", model="y", version=3)["version"] == 3
    trained.ctl("resume", "y")
    assert trained.client.ok("train", model="y")["version"] == 4


@pytest.mark.parametrize("way", ["rollback", "adopt"])
def test_a_version_with_other_inputs_sees_samples_before_they_are_committed(start_daemon, way):
    config = "[store]\ncommit_every = 1d\n[channel *]\nhold = 1h\n" + QUICK_MODEL
    daemon = start_daemon(config.replace("a, b", "live.a, b"))
    rows = plant_rows(200)
    for row in rows:
        row["values"]["live.a"] = row["values"]["a"]
    daemon.client.ok("write", samples=rows)
    daemon.wait_for_version("y")
    file = daemon.client.ok("get_model", model="y")["data"]
    daemon.configure(config)
    daemon.client.ok("reload")
    daemon.wait_for_version("y", 2)
    daemon.client.ok("reload")
    daemon.client.ok("write", values={"b": 0.5})

    fields = {"data": file, "force": True} if way == "adopt" else {"version": 1}
    daemon.client.ok(way, model="y", **fields)
    daemon.client.ok("pause")
    daemon.feed("live a=1\n")
    given = daemon.client.ok("predict", model="y", inputs={"live.a": 1})["outputs"]
    assert daemon.client.ok("predict", model="y")["outputs"] == given


def test_a_pause_holds_rounds_back_across_a_restart_and_a_reload(daemon):
    assert daemon.client.ok("pause")["models"] == ["y"]
    daemon.client.ok("write", samples=plant_rows(200), import_end=True)
    daemon.restart(signal.SIGKILL)
    daemon.client.ok("reload")
    status = daemon.model("y")
    assert status["paused"] and status["waiting_for"] == '"resume", since it is paused'
    assert (status["version"], status["next_round_at"], history(daemon)) == (0, None, [])
    daemon.client.refused("unknown_model", "resume", model="z")
    daemon.ctl("resume")
    assert not daemon.wait_for_version("y")["paused"]


def test_a_pause_abandons_a_running_round(start_daemon):
    daemon = start_daemon(QUICK_MODEL.replace("300", "1000000000"))
    daemon.client.ok("pause")
    daemon.client.ok("write", samples=plant_rows(200))
    asker = daemon.connect()
    asker.send({"op": "train", "model": "y"})
    wait_until(daemon.trainers, "the trainer")
    daemon.ctl("pause", "y")
    reply = asker.receive()
    assert (reply["promoted"], reply["reason"]) == (False, "abandoned for a pause")
    wait_until(lambda: not daemon.trainers(), "the trainer to die")
    assert not daemon.model("y")["training"]


def test_a_model_from_elsewhere_serves_a_daemon_with_no_samples(daemon, fit):
    path = fit(plant_rows(200))
    assert "now at version 1" in daemon.ctl("adopt", "y", path).stdout
    daemon.restart()
    assert base64.b64decode(daemon.client.ok("get_model", model="y")["data"]) == path.read_bytes()
    assert not daemon.client.ok("predict", model="y", inputs=INPUTS).get("outdated")
    assert "version 1" in daemon.ctl("status").stdout


@pytest.mark.parametrize("new_rows", [0, 50])
@pytest.mark.parametrize("inputs", ["a, b", "b, a"])
def test_adoption_faces_the_gate(trained, fit, new_rows, inputs):
    trained.client.ok("pause")
    trained.client.ok("write", samples=plant_rows(200 + new_rows))
    bad = fit(mirrored(plant_rows(200)), f"inputs={inputs}")
    reply = trained.ctl_json("adopt", "y", bad)
    assert (reply["promoted"], reply["scores"]["rows"]) == (False, new_rows or 200)
    good = fit(plant_rows(1000), f"inputs={inputs}", "steps=1000")
    assert trained.ctl_json("adopt", "y", good)["version"] == 2
    reply = trained.client.ok("predict", model="y", at=START)
    assert reply["outputs"]["y"]["value"] == pytest.approx(plant_values(0)["y"], abs=0.3)
    assert trained.ctl_json("adopt", "y", fit(mirrored(plant_rows(200))), "--force")["promoted"]
    assert [verdict for _, verdict, _ in verdicts(trained)[1:3]] == ["refused", "promoted"]


def test_an_unfit_file_is_refused_with_the_cause(trained, fit):
    def refusal(*settings):
        return trained.ctl("adopt", "y", fit(plant_rows(200), *settings), status=1).stderr

    assert "it predicts b, not y" in refusal("inputs=a", "target=b")
    assert "its horizon is 2h, not 0s" in refusal("horizon=2h")
    damaged = base64.b64encode(fit(plant_rows(200)).read_bytes()[:-1] + b"?").decode()
    for data in (damaged, "", "not base64!"):
        message = trained.client.refused("bad_request", "adopt", model="y", data=data)
        assert "cannot be adopted" in message
    assert "No such file" in trained.ctl("adopt", "y", "nowhere", status=1).stderr
    assert len(history(trained)) == 1


def test_only_adopt_may_pass_the_request_limit(daemon, fit):
    layers = "layers=dense(1000, tanh), dense(1000, tanh), dense(1)"
    path = fit(plant_rows(30), layers, "members=1", "steps=1", "learning_rate=1e-6")
    assert path.stat().st_size > 3 << 20
    assert daemon.ctl_json("adopt", "y", path)["promoted"]
    daemon.client.refused("too_large", "status", id=["adopt", "x" * (4 << 20)])
    daemon.client.refused("too_large", "adopt", model="y", data="x" * (32 << 20))


@pytest.mark.parametrize("recipe", ["auto", "plain"])
@pytest.mark.parametrize("rate", [100, 10000])
def test_a_run_that_thrashes_is_refused_even_with_no_unseen_rows(trained, recipe, rate):
    trained.configure(QUICK_MODEL + f"recipe = {recipe}\nlearning_rate = {rate}\n")
    trained.client.ok("reload")
    status = trained.wait_for_model("y", lambda s: s["last_round"]["cause"] != "first", "a round")
    assert status["version"] == 1 and "diverged" in status["last_round"]["reason"]
    assert status["last_round"]["cause"] == "outdated"


def test_frequent_rounds_do_not_shelter_a_bad_line_of_versions(trained):
    trained.client.ok("write", samples=mirrored(plant_rows(200)))
    for first in range(200, 216, 4):
        assert trained.client.ok("train", model="y", force=True)["promoted"]
        trained.client.ok("write", samples=plant_rows(4, first))
    status = trained.wait_for_model("y", lambda s: s["version"] == 1, "the rollback")
    assert status["last_round"]["verdict"] == "rolled_back"


def test_rollback_passes_over_a_version_that_was_rolled_back_from(trained):
    trained.client.ok("train", model="y")
    trained.client.ok("rollback", model="y")
    trained.client.ok("resume")
    assert [trained.client.ok("train", model="y")["version"] for _ in "ab"] == [3, 4]
    assert [trained.client.ok("rollback", model="y")["version"] for _ in "ab"] == [3, 1]


def test_a_model_whose_inputs_are_not_here_is_not_adopted(trained, fit):
    renamed = [{**s, "values": dict(zip("pqy", s["values"].values()))} for s in plant_rows(200)]
    reply = trained.ctl_json("adopt", "y", fit(renamed, "inputs=p, q"))
    assert not reply["promoted"] and "200 lack p" in reply["reason"]


def test_one_target_that_is_clearly_worse_is_enough(start_daemon, fit):
    def with_z(samples, bias=0):
        return [
            {**s, "values": {**s["values"], "y": s["values"]["y"] + bias, "z": i * 7919 % 101}}
            for i, s in enumerate(samples)
        ]

    daemon = start_daemon(QUICK_MODEL.replace("target = y", "target = z, y"))
    daemon.client.ok("write", samples=with_z(plant_rows(200)))
    daemon.wait_for_version("y")
    reply = daemon.ctl_json("adopt", "y", fit(with_z(plant_rows(200), bias=1), "target=z, y"))
    assert (reply["promoted"], reply["scores"]["target"]) == (False, "y")
    assert reply["scores"]["candidate"] == pytest.approx(1, abs=0.2)
