"""What `tanhctl status` and `tanhctl watch` tell a person."""

import contextlib
import os
import pty
import subprocess
import termios

from harness import BIN, QUICK_MODEL, free_port, plant_rows

ON_CPU = "[training]\ndevice = cpu\n"


def on_terminal(daemon, *arguments, size=(24, 80)):
    """The lines that it prints there."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, size)
    text = b""
    with subprocess.Popen([BIN / "tanhctl", "-s", daemon.socket, *arguments], stdout=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError):  # That is how a terminal says that it has ended.
            while more := os.read(ours, 4096):
                text += more
    os.close(ours)
    return text.decode().splitlines()


def test_the_verdict_comes_first_with_its_cause(start_daemon):
    daemon = start_daemon(ON_CPU + QUICK_MODEL)
    lines = daemon.ctl("status").stdout.splitlines()
    assert lines[0].startswith("Not predicting") and 'waiting for samples of "a"' in lines[1]
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.wait_for_version("y")
    lines = daemon.ctl("status").stdout.splitlines()
    assert lines[0].startswith("Not predicting") and "y cannot predict now" in lines[1]
    daemon.client.ok("write", values={"a": 1, "b": 0.5})
    status = daemon.ctl("status").stdout
    assert status.startswith("Working: the model can predict now.\n\n") and " y = 13." in status
    assert daemon.client.ok("status")["problems"] == []


def test_status_stays_one_screen_with_many_models_and_sources(start_daemon):
    port = free_port()
    config = "".join(QUICK_MODEL.replace("l y", f"l é{i}") for i in range(256))
    config += "".join(
        f"[mqtt b{i}]\nurl = mqtt://127.0.0.1:{port}\ntopics = #\n" for i in range(32)
    )
    daemon = start_daemon(config)
    daemon.wait_for_source("mqtt b0", state="failed")
    assert len(daemon.ctl("status").stdout.splitlines()) < 24
    for rows, columns in ((24, 80), (24, 50)):
        lines = on_terminal(daemon, "status", size=(rows, columns))
        assert len(lines) < rows and max(map(len, lines)) <= columns
        assert lines[0].startswith("Something is failing") and "! mqtt b0: " in "".join(lines)
    assert "é255: no version yet" in daemon.ctl("status", "é255").stdout
    assert "no model" in daemon.ctl("status", "none", status=1).stderr


def test_a_single_model_keeps_its_details_however_many_targets_it_has(start_daemon):
    daemon = start_daemon(ON_CPU + QUICK_MODEL.replace("target = y", "target = t{0-39}"))
    rows = plant_rows(40)
    for row in rows:
        row["values"].update({f"t{i}": row["values"]["y"] for i in range(40)})
    daemon.client.ok("write", samples=rows)
    daemon.wait_for_version("y")
    lines = on_terminal(daemon, "status")
    assert len(lines) < 24 and "40 in all" in "".join(lines) and "back end" in "".join(lines)


def test_watch_starts_with_how_things_stand_and_tells_of_rounds(daemon):
    command = [BIN / "tanhctl", "-s", daemon.socket, "watch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            assert next(watcher.stdout) == 'y: no version yet; waiting for samples of "a"\n'
            daemon.client.ok("write", samples=plant_rows(200))
            assert any("serving version 1" in line for line in watcher.stdout)
            daemon.client.ok("train", model="y", force=True)
            daemon.client.ok("rollback", model="y")
            assert any("y: rolled back: " in line for line in watcher.stdout)
        finally:
            watcher.terminate()


def test_a_back_end_that_the_settings_rule_out_is_named_only_in_json(start_daemon):
    daemon = start_daemon("[training]\ndevice = cpu\n" + QUICK_MODEL)
    daemon.client.ok("write", samples=plant_rows(100))
    assert "passed over" not in daemon.ctl("train", "y").stdout + daemon.ctl("status", "y").stdout
    assert {"backend": "cuda-fused", "reason": "device = cpu"} in daemon.model("y")["passed_over"]
