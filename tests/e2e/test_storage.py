"""What is on the disk: through restarts, kills, failing writes and damage."""

import contextlib
import json
import resource
import shutil
import signal

import pytest
from harness import (
    DEADLINE_SECONDS,
    QUICK_MODEL,
    ROOT,
    START,
    Daemon,
    plant_rows,
    run,
    wait_until,
    with_and_without_packing,
)

RELEASED = ROOT / "tests" / "e2e" / "released"


@with_and_without_packing
def test_numbers_words_and_gaps_show_in_the_samples_view(daemon):
    values = {" Flow  Rate": 4.6, "state": "1", "door": True, "AH": None, "x'); --": -0.1}
    assert daemon.client.ok("write", time=START + 0.000001, values=values)["stored"] == 5
    at = START * 10**9 + 1000
    assert set(daemon.query("SELECT time, channel, value FROM samples")) == {
        (at, "Flow Rate", 4.6),
        (at, "state", "1"),
        (at, "door", 1.0),
        (at, "AH", None),
        (at, "x'); --", -0.1),
    }


@with_and_without_packing
def test_the_same_channel_and_time_replaces_and_counts_survive_a_kill(daemon):
    daemon.client.ok("write", time="2001-01-02T00:00:00Z", values={"Flow rate": 1})
    daemon.client.ok("write", time="2001-01-02T01:00:00+01:00", values={"FLOW  RATE ": 4.6})
    daemon.client.ok("write", time="2001-01-01T00:00:00Z", values={"flow rate": 3})
    expected = {
        "name": "Flow rate",
        "count": 2,
        "rejects": 0,
        "first": "2001-01-01T00:00:00Z",
        "time": "2001-01-02T00:00:00Z",
        "value": 4.6,
    }
    assert daemon.client.ok("channels")["channels"] == [expected]
    daemon.restart(signal.SIGKILL)
    assert daemon.client.ok("channels")["channels"] == [expected]


def acknowledged_before(daemon, how):
    """Ends the daemon amid a stream of writes, and returns the numbers of those acknowledged."""
    writes = ({"op": "write", "id": i, "time": START + i, "values": {"c": i}} for i in range(1500))
    daemon.client.send(*writes)
    acknowledged = [daemon.client.receive()["id"]]
    daemon.process.send_signal(how)
    with contextlib.suppress(ConnectionResetError, ValueError):
        while reply := daemon.client.receive():
            acknowledged.append(reply["id"])
    daemon.process.wait()
    daemon.restart(how)
    return acknowledged


@with_and_without_packing
def test_acknowledged_samples_survive_a_kill(daemon):
    acknowledged = acknowledged_before(daemon, signal.SIGKILL)
    assert set(acknowledged) <= {value for (value,) in daemon.query("SELECT value FROM samples")}


@with_and_without_packing
def test_a_clean_stop_commits_and_acknowledges_what_it_took(daemon):
    acknowledged = acknowledged_before(daemon, signal.SIGTERM)
    assert set(acknowledged) == {value for (value,) in daemon.query("SELECT value FROM samples")}


def leave_replies_unread(daemon):
    """Returns a client, and the ids of more acknowledgements than its socket's buffer holds."""
    ids = [f"{i:0200}" for i in range(3000)]
    client = daemon.connect()
    for i, name in enumerate(ids):
        client.send({"op": "write", "id": name, "time": START + i, "values": {"c": i}})
    wait_until(lambda: daemon.client.ok("status")["samples"] == len(ids), "the commit")
    return client, ids


def test_a_clean_stop_waits_for_a_client_that_is_behind_with_its_reading(daemon):
    client, ids = leave_replies_unread(daemon)
    daemon.process.send_signal(signal.SIGTERM)
    wait_until(lambda: not daemon.socket.exists(), "the daemon to stop listening")
    with pytest.raises(BrokenPipeError):
        client.send({"op": "status"})
    assert [reply["id"] for reply in iter(client.receive, None)] == ids
    assert daemon.process.wait(DEADLINE_SECONDS) == 0


def test_a_client_that_never_reads_does_not_keep_the_daemon_from_stopping(daemon):
    _, ids = leave_replies_unread(daemon)
    daemon.restart()
    assert len(daemon.samples()) == len(ids)


def limit_file_size(daemon, size):
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@with_and_without_packing
def test_a_failing_disk_refuses_writes_and_all_resumes_when_it_recovers(trained):
    client = trained.client
    client.ok("write", values={"a": 0.5, "b": 0.5})
    before = client.ok("channels")["channels"], client.ok("predict", model="y")["outputs"]

    limit_file_size(trained, 8192)
    assert "tanhd.db" in client.refused("storage", "write", values={"a": -1, "new": 2})
    assert (client.ok("channels")["channels"], client.ok("predict", model="y")["outputs"]) == before
    status = client.ok("status")
    assert (status["samples"], status["store"]["error"]["code"]) == (602, "storage")

    limit_file_size(trained, resource.RLIM_INFINITY)
    client.ok("write", values={"a": -1, "new": 2})
    assert "error" not in client.ok("status")["store"]
    assert trained.query("SELECT value FROM samples WHERE channel = 'new'") == [(2.0,)]


@with_and_without_packing
def test_a_model_that_cannot_be_committed_is_not_published(trained):
    version = trained.client.ok("train", model="y")["version"]
    limit_file_size(trained, 8192)
    assert "tanhd.db" in trained.client.refused("storage", "train", model="y")
    assert trained.client.ok("get_model", model="y")["version"] == version
    limit_file_size(trained, resource.RLIM_INFINITY)
    assert trained.client.ok("train", model="y")["version"] == version + 1


def test_a_damaged_model_gives_way_to_the_one_before(trained):
    first = trained.client.ok("get_model", model="y")["data"]
    trained.client.ok("train", model="y")
    trained.stop()
    file = bytearray(trained.query("SELECT file FROM model WHERE version = 2")[0][0])
    file[-3] ^= 1
    trained.query(f"UPDATE model SET file = x'{file.hex()}' WHERE version = 2")

    trained.start()
    reply = trained.client.ok("get_model", model="y")
    assert (reply["version"], reply["data"]) == (1, first)
    assert "passing over version 2" in trained.log()
    assert "checksum" in trained.client.refused("storage", "get_model", model="y", version=2)
    assert trained.client.ok("train", model="y")["version"] == 3


def test_earlier_versions_can_be_fetched(trained):
    first = trained.client.ok("get_model", model="y")
    trained.client.ok("write", samples=plant_rows(10, first=200))
    trained.client.ok("train", model="y")
    assert trained.client.ok("get_model", model="y")["data"] != first["data"]
    assert trained.client.ok("get_model", model="y", version=1) == first
    assert "no version 9" in trained.client.refused(
        "bad_request", "get_model", model="y", version=9
    )


@pytest.mark.parametrize("name", sorted(file.name for file in RELEASED.glob("*.db")))
def test_a_database_of_each_released_format_opens_whole(daemon, name):
    known = json.loads((RELEASED / name).with_suffix(".json").read_text())
    daemon.stop()
    shutil.copy(RELEASED / name, daemon.database)
    samples = daemon.query("SELECT channel, time, value FROM samples ORDER BY 1, 2")
    daemon.configure(known["config"])
    daemon.start()
    assert daemon.samples() == samples and len(samples) > 200
    assert daemon.model("y")["pinned"] and not daemon.model("y")["outdated"]
    for exchange in known["exchanges"]:
        reply, wanted = daemon.client.ok(**exchange["request"]), exchange["reply"]
        if "outputs" in wanted:
            assert reply["outputs"]["y"] == pytest.approx(wanted.pop("outputs")["y"], abs=1e-4)
        assert wanted.items() <= reply.items()
    daemon.client.ok("resume")
    assert daemon.client.ok("train", model="y", force=True)["version"] >= 3


def test_a_database_of_a_later_format_is_refused_untouched(daemon):
    daemon.stop()
    daemon.query("PRAGMA user_version = 99")
    before = daemon.database.read_bytes()
    assert "format 99" in run("tanhd", "-c", daemon.config, status=1).stderr
    assert daemon.database.read_bytes() == before


def test_a_second_daemon_on_the_same_state_or_socket_is_refused(daemon):
    assert "another tanhd" in run("tanhd", "-c", daemon.config, status=1).stderr
    other = daemon.folder / "other.ini"
    other.write_text("[daemon]\nstate = other\nsocket = tanhd.sock\n")
    assert "already listening" in run("tanhd", "-c", other, status=1).stderr
    assert daemon.connect().ok("status")


def test_a_file_in_the_place_of_the_socket_is_left_alone(daemon_folder):
    daemon = Daemon(daemon_folder, QUICK_MODEL)
    daemon.socket.write_text("precious")
    assert "not a socket" in run("tanhd", "-c", daemon.config, status=2).stderr
    assert daemon.socket.read_text() == "precious"


@with_and_without_packing
def test_reading_and_restarting_write_nothing(trained):
    trained.restart()
    before = trained.database.read_bytes()
    for op in ("status", "channels", "reload"):
        trained.client.ok(op)
    trained.client.ok("predict", model="y", at=START)
    assert (trained.state / "tanhd.db-wal").stat().st_size == 0
    assert trained.database.read_bytes() == before


@pytest.mark.parametrize("name", sorted(file.name for file in RELEASED.glob("*.safetensors")))
def test_a_model_file_of_each_released_format_predicts_as_it_did(start_daemon, name):
    known = json.loads((RELEASED / name).with_suffix(".json").read_text())
    daemon = start_daemon(known["config"])
    daemon.ctl("adopt", "m", RELEASED / name)
    [outputs] = daemon.client.ok("predict", model="m", rows=[known["features"]])["rows"]
    assert outputs["y"] == pytest.approx(known["outputs"], abs=1e-4)
