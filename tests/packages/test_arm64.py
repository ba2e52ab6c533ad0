"""The arm64 package's programs, end to end under an emulator. Run by scripts/test-packages."""

import signal
import socket

import numpy as np
import onnxruntime
import pytest
from harness import BIN, Daemon, wait_until
from manual import NOX_MODEL, READING, shell, turbine_truth, write_turbine


@pytest.fixture
def daemon(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("arm"), "[store]\ncommit_every = 50ms\n" + NOX_MODEL)
    yield daemon.start()
    daemon.stop()


def test_it_learns_with_neon_survives_a_kill_and_exports_what_it_predicts(daemon):
    assert "AArch64" in shell("readelf -h usr/bin/tanhd", BIN.parent)
    daemon.ctl("import", write_turbine(daemon.folder / "turbine.csv", 100))
    assert daemon.wait_for_version("nox")["backend"] == "cpu-neon"

    with socket.socket(socket.AF_UNIX) as sender:
        sender.connect(str(daemon.ingest))
        sender.sendall(b"boiler flow=3.5\n")
    wait_until(lambda: daemon.values().get("boiler.flow") == [3.5], "the line")
    daemon.client.ok("write", values=READING)
    value = daemon.ctl_json("predict", "nox")["outputs"]["NOX"]["value"]
    assert value == pytest.approx(turbine_truth(READING), abs=0.5)
    daemon.restart(signal.SIGKILL)
    assert daemon.ctl_json("predict", "nox")["outputs"]["NOX"]["value"] == value

    daemon.ctl("export", "nox", "-o", daemon.folder / "nox.onnx")
    session = onnxruntime.InferenceSession(daemon.folder / "nox.onnx")
    exported = session.run(["values"], {"features": np.float32([list(READING.values())])})
    assert exported[0].item() == pytest.approx(value, abs=1e-3)
