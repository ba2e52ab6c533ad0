"""tanhd's flags, and the commands of tanhctl that talk to it."""

import json
import os
import subprocess

import pytest
from harness import BIN, HOUR, START, plant_truth, plant_values, run, write_table

COMMANDS = [
    "status",
    "channels",
    "watch",
    "write",
    "import",
    "predict",
    "train",
    "reload",
    "export",
]


def test_both_programs_give_help_and_their_version():
    for program in ("tanhd", "tanhctl"):
        assert run(program, "--help").stdout.startswith(f"usage: {program}")
        assert run(program, "--version").stdout.split()[1].count(".") == 2
    overview = run("tanhctl", "--help").stdout
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert run("tanhctl", command, "--help").stdout.startswith(f"usage: tanhctl {command}")


def test_check_reads_the_configuration_and_starts_nothing(tmp_path):
    config = tmp_path / "tanhd.ini"
    config.write_text("[daemon]\nstate = state\n[model y]\ninputs = a\ntarget = y\nstep = 1s\n")
    assert "1 model" in run("tanhd", "-c", config, "--check").stdout
    assert list(tmp_path.iterdir()) == [config]
    assert "absent.ini" in run("tanhd", "-c", tmp_path / "absent.ini", status=2).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["dance"],
        ["--loud", "status"],
        ["status", "a", "b"],
        ["train"],
        ["predict"],
        ["predict", "y", "a"],
        ["write"],
        ["write", "a="],
        ["write", "a=1", "a=2"],
        ["write", "--time", "noon", "a=1"],
        ["import"],
        ["import", "--every", "often", "a.csv"],
        ["export", "y"],
        ["export", "y", "-o", "y.txt"],
    ],
    ids=" ".join,
)
def test_bad_usage_exits_with_2(arguments, daemon_folder):
    result = run("tanhctl", "-s", daemon_folder / "none.sock", *arguments, status=2)
    assert "tanhctl" in result.stderr and result.stdout == ""


def test_without_a_daemon_the_remedy_is_given(daemon_folder):
    env = {"TANHD_SOCKET": str(daemon_folder / "none.sock")}
    result = run("tanhctl", "status", "--json", status=1, env=env)
    assert "none.sock" in result.stderr and "start tanhd" in result.stderr
    assert json.loads(result.stdout)["ok"] is False


def test_write_takes_numbers_words_gaps_and_names_with_an_equals_sign(daemon):
    result = daemon.ctl("write", "--time", START, "p.unit=a.flow=-4.6", "AH=null", "state=4,6")
    assert result.stdout == "Stored 3 samples.\n" and '"4,6" is not a number' in result.stderr
    listed = daemon.ctl("--json", "channels").stdout
    assert '"value":-4.6}' in listed
    assert [(c["name"], c["time"], c["value"]) for c in json.loads(listed)["channels"]] == [
        ("AH", "2001-01-01T00:00:00Z", None),
        ("p.unit=a.flow", "2001-01-01T00:00:00Z", -4.6),
        ("state", "2001-01-01T00:00:00Z", "4,6"),
    ]


def test_a_stored_word_cannot_steer_the_terminal(daemon):
    daemon.client.ok("write", values={"state": "\x1b[2J\x9b\nidle"})
    assert daemon.ctl("channels").stdout.splitlines()[1].endswith("?[2J???idle")


def test_status_train_and_predict_read_well(trained):
    assert "y is now at version 2" in trained.ctl("train", "y").stdout
    status = trained.ctl("status").stdout
    for words in ("600 samples of 3 channels", "y: version 2", trained.model("y")["backend"]):
        assert words in status

    lines = trained.ctl("predict", "y", "a=1", "--at", START + HOUR).stdout.splitlines()
    expected = plant_truth(1, plant_values(1)["b"])
    assert float(lines[0].split()[2]) == pytest.approx(expected, abs=0.3)
    assert lines[1] == "for 2001-01-01T01:00:00Z, from version 2"
    assert "outside the range" in trained.ctl("predict", "y", "a=9", "b=0.5").stderr
    assert trained.ctl_json("predict", "y", status=1)["error"]["code"] == "missing_input"


def test_watch_follows_versions_until_the_daemon_stops(trained):
    command = [BIN / "tanhctl", "-s", trained.socket, "watch", "y"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        versions = (line for line in watcher.stdout if "serving" in line)
        try:
            assert next(versions) == "y: serving version 1\n"
            trained.client.ok("train", model="y")
            assert next(versions) == "y: serving version 2\n"
        finally:
            trained.stop()
        assert watcher.wait() == 1


def test_import_says_how_it_read_and_stores_only_words_that_are_categories(start_daemon):
    daemon = start_daemon("[channel state*]\ncategories = idle, running\n")
    table = (
        "time;flow;state 1;note\n2001-01-01 00:00;4,5;idle;new\n2001-01-01 01:00;NaN;running;x\n"
    )
    result = daemon.ctl("import", "-", input=table)
    assert result.stdout == "Stored 4 samples.\n"
    assert "semicolons" in result.stderr and "note" in result.stderr
    channels = daemon.client.ok("channels")["channels"]
    assert [(c["name"], c["count"], c["value"]) for c in channels] == [
        ("flow", 2, None),
        ("state 1", 2, "running"),
    ]


def test_a_dry_run_stores_nothing_and_needs_no_daemon(daemon, tmp_path):
    table = write_table(tmp_path / "a.csv", [plant_values(i) for i in range(5)])
    result = daemon.ctl_json("import", "--dry-run", "--every", "1h", table)
    assert (result["stored"], result["files"][0]["samples"]) == (0, 15)
    assert daemon.client.ok("status")["samples"] == 0
    daemon.stop()
    assert daemon.ctl_json("import", "--dry-run", "--every", "1h", table) == result


def test_one_broken_or_future_file_keeps_all_from_being_stored(daemon, tmp_path):
    good, broken, future = (tmp_path / name for name in ("good.csv", "broken.csv", "future.csv"))
    good.write_text("time,a,b\n2001-01-01,1,2\n")
    broken.write_text("time,a,b\n2001-01-02,1,2\n2001-01-03,1,2\n2001-01-04,1\n2001-01-05,1,2\n")
    future.write_text("time,a,b\n2199-01-01,1,2\n")
    assert "broken.csv: line 4" in daemon.ctl("import", good, broken, status=1).stderr
    if daemon.client.ok("status")["clock"]["trusted"]:
        assert "ahead of the clock" in daemon.ctl("import", good, future, status=1).stderr
    assert daemon.client.ok("status")["samples"] == 0


def test_a_failed_export_leaves_nothing_behind(trained, tmp_path):
    (tmp_path / "y.safetensors").mkdir()
    result = trained.ctl("export", "y", "-o", tmp_path / "y.safetensors", status=1)
    assert "y.safetensors" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["y.safetensors"]


def test_an_import_with_standard_error_closed_stores_its_samples(daemon, tmp_path):
    table = write_table(tmp_path / "t.csv", [{"time": START + i, "a": i} for i in range(3)])
    daemon.ctl("import", table, preexec_fn=lambda: os.close(2))
    assert daemon.values() == {"a": [0, 1, 2]}
