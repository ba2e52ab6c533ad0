"""A state folder on a disk that has become read-only."""

import signal
import subprocess

import pytest
from harness import plant_rows, wait_until


@pytest.fixture
def read_only(trained):
    """Stops the daemon, and gives a function that mounts its state folder in one way or the other."""

    def remount(way):
        subprocess.run(["mount", "-o", f"remount,bind,{way}", trained.state], check=True)

    wait_until(lambda: (trained.state / "spare-models").exists(), "the copy of the model")
    trained.stop()
    if subprocess.run(["mount", "--bind", trained.state, trained.state], check=False).returncode:
        pytest.skip("mounting needs privileges that this user lacks")
    yield remount
    if trained.process:
        trained.stop()
    subprocess.run(["umount", "--lazy", trained.state], check=True)


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL])
def test_it_predicts_from_live_samples_says_why_it_stores_none_and_recovers(
    trained, read_only, end
):
    trained.start().client.ok("pause")
    trained.client.ok("write", samples=plant_rows(1, first=200))
    expected = trained.client.ok("predict", model="y", rows=[[1, 0.5]])["rows"][0]["y"]["value"]
    version = trained.model("y")["version"]
    trained.stop(end)
    read_only("ro")
    trained.start()

    status = trained.client.ok("status")
    assert "read-only disk" in status["problems"][0]["message"] and "read-only" in trained.log()
    assert "read-only" in trained.client.refused("storage", "write", values={"a": 1, "b": 0.5})
    assert "read-only" in trained.client.refused("storage", "resume")
    reply = trained.client.ok("predict", model="y")
    assert (reply["version"], reply["outputs"]["y"]["value"]) == (version, expected)
    assert status["store"]["folder"] == str(trained.state)
    trained.client.ok("reload")
    assert trained.client.ok("predict", model="y")["outputs"] == reply["outputs"]

    read_only("rw")
    assert trained.client.receive() is None
    wait_until(lambda: trained.log().count("is listening") == 4, "the new start")
    client = trained.connect()
    assert client.ok("write", values={"a": 1})["stored"] == 1
    assert client.ok("status")["samples"] == 604
    assert not list(trained.folder.glob("*.stand-in"))
