"""Kills, a full disk and a damaged database."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from harness import (
    QUICK_MODEL,
    ROOT,
    SKIPS_SLOW,
    START,
    Daemon,
    plant_rows,
    run,
    wait_until,
    with_and_without_packing,
)

PAGE = 4096


class Ledger:
    """What a client has been promised. Write n holds the value n."""

    def __init__(self):
        self.sent = 0
        self.writes = set()
        self.model = None

    def write_until_killed(self, client, models):
        with contextlib.suppress(OSError, ValueError):
            while True:
                number = self.sent = self.sent + 1
                size = 1 if number % 7 else 100
                rows = [[START + number + i / 1000, number, number] for i in range(size)]
                if not (reply := client.call("write", channels=["c", "d"], rows=rows)):
                    return
                assert reply["ok"]
                self.writes.add(number)
                if number % 5 == 0:
                    data = models[number % 2]
                    if reply := client.call("adopt", model="y", data=data, force=True):
                        self.model = reply["version"], data


@with_and_without_packing
def test_seeded_kills_lose_no_acknowledged_sample_and_tear_no_write_or_model(trained):
    daemon = trained
    daemon.client.ok("write", samples=plant_rows(20, first=200))
    daemon.client.ok("train", model="y", force=True)
    daemon.client.ok("pause")
    models = [daemon.client.ok("get_model", model="y", version=n)["data"] for n in (1, 2)]
    chance, ledger = random.Random(1), Ledger()
    for _ in range(10 if SKIPS_SLOW else 200):
        killer = threading.Timer(chance.uniform(0, 0.03), daemon.process.kill)
        killer.start()
        ledger.write_until_killed(daemon.client, models)
        killer.join()
        daemon.restart(signal.SIGKILL)
        serving = daemon.client.ok("get_model", model="y")
        assert serving["data"] in models
        if ledger.model:
            assert (
                serving["version"] > ledger.model[0]
                or (serving["version"], serving["data"]) == ledger.model
            )

    found = dict(
        daemon.query("SELECT value, count(*) FROM samples WHERE channel IN ('c', 'd') GROUP BY 1")
    )
    assert ledger.writes <= found.keys()
    assert all(count == (2 if number % 7 else 200) for number, count in found.items())
    assert daemon.client.ok("status")["samples"] == 660 + sum(found.values())
    assert daemon.query("PRAGMA integrity_check") == [("ok",)]
    assert "passing over version" not in daemon.log() and "damaged" not in daemon.log()
    assert SKIPS_SLOW or (ledger.writes and ledger.model)


@with_and_without_packing
def test_an_unacknowledged_sample_is_on_the_disk_after_commit_every(start_daemon, clocks):
    daemon = start_daemon("[store]\ncommit_every = 1h\n", clocks.env)
    daemon.feed("m a=1\n")
    assert daemon.client.ok("status")["samples"] == 0
    clocks.advance(3600)
    wait_until(lambda: daemon.client.ok("status")["samples"] == 1, "the commit")
    daemon.restart(signal.SIGKILL)
    assert daemon.values() == {"m.a": [1]}


@pytest.fixture
def on_small_disk(daemon_folder, pack_after):
    """A trained daemon whose state is on a file system of 12 MB."""
    daemon = Daemon(
        daemon_folder, "[store]\ncommit_every = 10ms\n" + QUICK_MODEL, pack_after=pack_after
    )
    daemon.state.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", daemon.state]
    if subprocess.run(mount, capture_output=True, check=False).returncode != 0:
        pytest.skip("mounting a small file system needs root")
    try:
        daemon.start().client.ok("write", samples=plant_rows(200))
        daemon.wait_for_version("y")
        daemon.client.ok("write", values={"a": 0.5, "b": 0.5})
        yield daemon
        daemon.stop()
    finally:
        if daemon.process:
            daemon.process.kill()
        subprocess.run(["umount", "--lazy", daemon.state], check=True)


def fill(daemon):
    with contextlib.suppress(OSError), open(daemon.state / "filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(PAGE))


def write_until_refused(daemon):
    chance = random.Random(1)
    for second in range(1000):
        rows = [[START + second + i / 10000, chance.random()] for i in range(5000)]
        reply = daemon.client.call("write", channels=["bulk"], rows=rows)
        if not reply["ok"]:
            return reply["error"]
    raise AssertionError("the disk never filled")


@with_and_without_packing
def test_on_a_full_disk_predictions_go_on_and_all_resumes_with_nothing_lost(on_small_disk):
    daemon = on_small_disk
    fill(daemon)
    error = write_until_refused(daemon)
    assert error["code"] == "storage" and "the disk is full" in error["message"]
    assert "the disk is full" in daemon.ctl("status").stdout
    daemon.feed("".join(f"live value={i}\n" for i in range(5000)))
    wait_until(lambda: daemon.store()["held"] == 5000, "the live samples to be held")
    assert daemon.client.ok("predict", model="y")

    (daemon.state / "filler").unlink()
    wait_until(lambda: daemon.store()["held"] == 0, "the live samples to be stored")
    assert daemon.values()["live.value"] == list(range(5000))
    assert daemon.client.ok("train", model="y", force=True)["promoted"]
    assert "error" not in daemon.store() and daemon.store()["lost"] == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
@with_and_without_packing
def test_it_starts_and_serves_on_a_full_disk(on_small_disk, how):
    daemon = on_small_disk
    daemon.stop(how)
    fill(daemon)
    assert daemon.start().client.ok("predict", model="y")["version"] == 1
    assert "the disk is full" in write_until_refused(daemon)["message"]
    (daemon.state / "filler").unlink()
    assert daemon.client.ok("write", values={"a": 1})


@with_and_without_packing
def test_a_disk_that_the_store_has_filled_can_be_freed_by_erasing(on_small_disk):
    daemon = on_small_disk
    assert "lower [store] max_size" in daemon.log()
    assert "the disk is full" in write_until_refused(daemon)["message"]
    assert (
        daemon.client.ok("erase", channel="bulk", to=START + 1000, **{"from": 0})["erased"] > 50000
    )
    wait_until(lambda: daemon.client.call("write", values={"a": 1})["ok"], "room on the disk")
    assert daemon.query("SELECT count(*) FROM samples WHERE channel = 'y'") == [(200,)]


def test_a_released_database_is_converted_on_a_full_disk(on_small_disk):
    daemon = on_small_disk
    daemon.stop()
    shutil.copy(ROOT / "tests/e2e/released/database-1.db", daemon.database)
    before = daemon.query("SELECT channel, time, value FROM samples ORDER BY 1, 2")
    os.truncate(daemon.state / "reserve", 40000)  # Enough to open it, and no more.
    fill(daemon)
    error = run("tanhd", "-c", daemon.config, status=1).stderr
    assert "convert from format 1 to 2" in error and "disk is full" in error

    (daemon.state / "filler").unlink()
    (daemon.state / "reserve").write_bytes(bytes(10**6))
    fill(daemon)
    assert daemon.start().samples() == before


def overwrite(path, offset, size):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(bytes(random.Random(offset).choices(range(256), k=size)))


DAMAGE = {
    "header": lambda path: overwrite(path, 0, 100),
    "all but the header": lambda path: overwrite(path, 100, path.stat().st_size - 100),
    "cut short": lambda path: os.truncate(path, 3 * PAGE),
}


@pytest.mark.parametrize("kind", DAMAGE)
@with_and_without_packing
def test_a_damaged_database_is_set_aside_and_its_last_model_serves(trained, kind):
    trained.client.ok("train", model="y", force=True)
    model = trained.client.ok("get_model", model="y")
    trained.stop()
    DAMAGE[kind](trained.database)
    damaged = trained.database.read_bytes()

    trained.start()
    assert trained.client.ok("get_model", model="y") == model
    trained.client.ok("write", values={"a": 0.5, "b": 0.5})
    assert trained.client.ok("predict", model="y")["version"] == 2
    folder = Path(trained.store()["damaged"]["folder"])
    assert folder.name in trained.ctl("status").stdout and folder.name in trained.log()
    trained.restart()
    assert (folder / "tanhd.db").read_bytes() == damaged
    assert trained.client.ok("predict", model="y")["version"] == 2


def test_damage_that_a_reader_meets_is_dealt_with_at_once_and_the_rest_is_saved(trained):
    rows = [[START + i, i + 0.5] for i in range(40000)]
    trained.client.ok("write", channels=["bulk"], rows=rows)
    trained.client.ok("write", values={"a": 0.5, "b": 0.5})
    trained.stop()
    overwrite(trained.database, trained.database.stat().st_size // (2 * PAGE) * PAGE, PAGE)

    trained.start()
    assert "is damaged" in trained.ctl("dump", "bulk", status=1).stderr
    wait_until(lambda: trained.store().get("damaged", {}).get("salvaging") is False, "the copying")
    values = trained.values()
    assert (len(values["y"]), len(values["a"])) == (200, 201)
    assert 39700 < len(values["bulk"]) < 40000 and values["bulk"] == sorted(values["bulk"])
    assert trained.client.ok("predict", model="y")["version"] >= 1
    assert trained.client.ok("train", model="y", force=True)["rows"] == 200


def test_a_page_of_noise_among_packed_samples_costs_only_the_blocks_on_it(start_daemon):
    daemon, chance = start_daemon("[store]\npack_after = 0s\n"), random.Random(1)
    rows = [[START + i, round(chance.random(), 3)] for i in range(100000)]
    daemon.client.ok("write", channels=["bulk"], rows=rows)
    daemon.stop()
    overwrite(daemon.database, daemon.database.stat().st_size - 10 * PAGE, PAGE)

    daemon.start()
    for first in range(0, 100000, 10000):
        daemon.client.call("read", channel="bulk", **{"from": START + first})

    def is_dealt_with(store):
        return "damaged_blocks" in store or store.get("damaged", {}).get("salvaging") is False

    wait_until(lambda: is_dealt_with(daemon.store()), "the damage to be dealt with")
    left = [(time // 10**9, value) for _, time, value in daemon.samples()]
    assert 85000 < len(left) < 100000 and set(left) < set(map(tuple, rows))


def test_a_damaged_spare_copy_is_made_anew(trained):
    trained.stop()
    overwrite(trained.state / "spare-models", 0, PAGE)
    trained.start()
    assert "damaged" not in trained.store()
    trained.stop()
    os.truncate(trained.database, 0)
    assert trained.start().model("y")["version"] == 1
