"""The store stays within max_size, keeps what matters most, and spares the disk."""

import contextlib
import random
import sqlite3
import threading

import pytest
from harness import (
    HOUR,
    START,
    plant_rows,
    plant_truth,
    plant_values,
    slow,
    wait_until,
    with_and_without_packing,
    write_table,
)

WEEK = 7 * 24 * HOUR
MB = 10**6


@contextlib.contextmanager
def size_held_to(daemon, limit):
    sizes, ended = [], threading.Event()

    def measure():
        while not ended.wait(0.01):
            sizes.append(daemon.state_size())

    watcher = threading.Thread(target=measure)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
    assert max(sizes) <= limit


def burst(channels, first, count, spacing=0.001):
    """The fields of a write."""
    rows = [[first + i * spacing, *[i + 0.5] * len(channels)] for i in range(count)]
    return {"channels": channels, "rows": rows}


def counts(daemon):
    return {each["name"]: each["count"] for each in daemon.client.ok("channels")["channels"]}


def test_a_fast_channel_evicts_neither_weekly_labels_nor_their_inputs(start_daemon):
    daemon = start_daemon(
        "[store]\nmax_size = 2MB\n[channel b]\nhold = 1d\n"
        "[model y]\ninputs = a, b\ntarget = y\nstep = 1m\nlags = 0, 1\nsteps = 50\nmembers = 1\n"
    )
    daemon.client.ok("pause")
    with size_held_to(daemon, 2 * MB):
        for week in range(40):
            taken, values = START + week * WEEK, plant_values(week)
            daemon.client.ok("write", **burst(["a"], taken - 20000, 2000, spacing=10))
            daemon.client.ok("write", time=taken - HOUR + 1, values={"b": values["b"]})
            daemon.client.ok("write", time=taken, values={"y": values["y"], "unused": week})
            daemon.client.ok("write", **burst(["noise"], taken, 5000))
    kept = counts(daemon)
    assert (kept["y"], kept["b"], kept["unused"]) == (40, 40, 40)
    assert kept["a"] + kept["noise"] > 20000 and daemon.store()["pruned"] > 200000
    assert daemon.client.ok("train", model="y")["rows"] == 40
    needed = f"time / 1000000000 BETWEEN {START - 119} AND {START}"
    assert daemon.query(f"SELECT count(*) FROM samples WHERE channel = 'a' AND {needed}") == [(11,)]
    oldest = daemon.query("SELECT min(time) FROM samples WHERE channel = 'noise'")[0][0]
    assert oldest > (START + 30 * WEEK) * 10**9
    assert dict(daemon.query("SELECT channel, count(*) FROM samples GROUP BY 1")) == counts(daemon)


@pytest.mark.parametrize("trouble", ["gaps among the labels", "an outage of an input"])
def test_labels_that_make_no_row_do_not_use_up_the_window(start_daemon, trouble):
    daemon = start_daemon(
        "[store]\nmax_size = 1MB\n[model y]\ninputs = a, b\ntarget = y\nstep = 1m\nwindow = 40\n"
        "steps = 10\nmembers = 1\n"
    )
    daemon.client.ok("pause")
    samples = [{"time": START + 60 * i, "values": plant_values(i)} for i in range(400)]
    for i, sample in enumerate(samples):
        if trouble.startswith("gaps") and i % 10:
            sample["values"]["y"] = None
        elif trouble.startswith("an outage") and 100 <= i < 395:
            del sample["values"]["b"]
    daemon.client.ok("write", samples=samples)
    for i in range(1, 15):
        daemon.client.ok("write", **burst(["a"], START + i * WEEK, 4000))
    assert daemon.store()["pruned"] > 0 and daemon.client.ok("train", model="y")["rows"] == 40


def test_neither_many_names_nor_a_large_model_crowd_the_samples_out(start_daemon):
    daemon = start_daemon(
        "[store]\nmax_size = 2MB\n[model y]\ninputs = a, b\ntarget = y\nstep = 1h\nsteps = 1\n"
        "members = 1\nlayers = dense(290, tanh), dense(290, tanh), dense(1)\n"
    )
    daemon.client.ok("write", samples=plant_rows(40))
    assert "choose smaller layers" in daemon.client.refused("storage", "train", model="y")
    daemon.client.ok("write", time=START, values={f"pid={i}": i for i in range(997)})
    assert "at most 1000" in daemon.client.refused("too_large", "write", values={"new": 1})
    daemon.client.ok("erase", channel="pid=0", to=START, **{"from": 0})
    daemon.restart()
    assert daemon.client.ok("write", values={"new": 1, "a": 1})


@slow
def test_when_all_is_needed_the_oldest_rows_go_and_training_goes_on(start_daemon, tmp_path):
    daemon = start_daemon(
        "[store]\nmax_size = 1MB\n"
        "[model y]\ninputs = a, b\ntarget = y\nstep = 1h\nsteps = 100\nmembers = 1\n"
    )
    table = [{"time": START + i * HOUR, **plant_values(i)} for i in range(20000)]
    with size_held_to(daemon, MB):
        daemon.ctl("import", write_table(tmp_path / "long.csv", table))
        for _ in range(20):
            rows = daemon.client.ok("train", model="y", force=True)["rows"]
    assert 2000 < rows < 10000
    assert daemon.query("SELECT max(time) FROM samples")[0][0] == table[-1]["time"] * 10**9
    reply = daemon.client.ok("predict", model="y", inputs={"a": 0, "b": 0.5})
    assert abs(reply["outputs"]["y"]["value"] - plant_truth(0, 0.5)) < 1


@slow
@with_and_without_packing
def test_many_slow_channels_and_long_words_stay_within_it_too(start_daemon, pack_after):
    daemon = start_daemon("[store]\nmax_size = 2MB\n")
    chance = random.Random(1)
    with size_held_to(daemon, 2 * MB):
        for second in range(500 if pack_after else 200):
            values = {f"c{i}": i + 0.5 for i in range(200)}
            words = {f"w{i}": chance.randbytes(250).hex() for i in range(10)}
            daemon.client.ok("write", time=START + second, values={**values, **words})
    assert daemon.store()["pruned"] > 0 and min(counts(daemon).values()) > 10


def test_a_flood_on_the_ingest_socket_is_stored_to_its_last_sample(start_daemon):
    daemon = start_daemon("[store]\nmax_size = 3MB\n")
    with size_held_to(daemon, 3 * MB):
        daemon.feed("".join(f"m a={i},b=1 {START + i}000000000\n" for i in range(100000)))
        daemon.client.ok("write", values={})
    store = wait_until(lambda: (store := daemon.store())["pruned"] and store, "pruning")
    assert (store["lost"], store["held"]) == (0, 0)
    assert daemon.query("SELECT max(value) FROM samples") == [(99999,)]


def test_beside_a_stalled_reader_writes_are_refused_until_it_leaves(start_daemon):
    daemon = start_daemon("[store]\nmax_size = 3MB\n")
    daemon.client.ok("write", values={"a": 1})
    with size_held_to(daemon, 3 * MB):
        with contextlib.closing(sqlite3.connect(daemon.database, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM samples").fetchall()
            replies = [
                daemon.client.call("write", **burst(["b"], START + i, 2000)) for i in range(40)
            ]
            assert replies[0]["ok"] and replies[-1]["error"]["code"] == "storage"
            assert "a reader such as sqlite3" in daemon.store()["error"]["message"]
        for i in range(40, 80):
            daemon.client.ok("write", **burst(["b"], START + i, 2000))
    assert "error" not in daemon.store()


def test_a_steady_writer_of_one_fast_and_many_slow_channels_is_never_refused(start_daemon):
    daemon = start_daemon("[store]\nmax_size = 10MB\n")
    channels = [f"c{i}" for i in range(21)]
    for first in range(START, START + 500000, 10000):
        rows = [[first + i, *[1.5] * (21 if i < 50 else 1)] for i in range(10000)]
        daemon.client.ok("write", channels=channels, rows=rows)
    assert daemon.store()["pruned"] > 0


def test_a_write_that_could_never_fit_is_refused_and_evicts_nothing(start_daemon):
    daemon = start_daemon("[store]\nmax_size = 1MB\n")
    daemon.client.ok("write", **burst(["a"], START, daemon.store()["largest_write"] - 1))
    before = counts(daemon)
    assert "split it up" in daemon.client.refused(
        "too_large", "write", **burst(["b"], START, 50000)
    )
    assert counts(daemon) == before and "error" not in daemon.store()


def test_lowering_max_size_shrinks_the_files_and_so_does_erasing(start_daemon):
    daemon = start_daemon("[store]\nmax_size = 20MB\n")
    daemon.client.ok("write", time=START, values={"label": 1})
    for i in range(6):
        daemon.client.ok("write", **burst(["a", "b"], START + 100 * i, 20000))
    daemon.configure("[store]\nmax_size = 3MB\n")
    daemon.client.ok("reload")
    daemon.client.ok("write", values={"b": 1})
    wait_until(lambda: daemon.state_size() <= 3 * MB, "the store to shrink")
    kept = counts(daemon)
    assert kept["label"] == 1 and min(kept["a"], kept["b"]) > 20000

    span = {"from": 0, "to": START + 1000}
    assert daemon.client.ok("erase", channel="a", **span)["erased"] > 20000
    daemon.client.ok("erase", channel="b", **span)
    wait_until(lambda: daemon.store()["bytes"] < MB / 5, "the space to come back")


@slow
@pytest.mark.on_disk
def test_a_trickle_costs_the_disk_at_most_400_bytes_a_sample(start_daemon, clocks):
    daemon = start_daemon("", clocks.env)
    daemon.client.ok("write", values={"first": 1})
    before = {name: daemon.figure("io", name) for name in ("wchar", "write_bytes")}
    for second in range(1, 2101):
        daemon.feed("plant " + ",".join(f"c{c}={second * c / 7}" for c in range(32)) + "\n")
        clocks.advance(1)
        if second % 5 == 0:  # Or commits would pile up and be shared, which costs less.
            wait_until(
                lambda sent=32 * second: daemon.client.ok("status")["samples"] > sent, "the commit"
            )
    samples = 32 * 2100
    assert len(daemon.samples()) == samples + 1
    each = {name: (daemon.figure("io", name) - start) / samples for name, start in before.items()}
    print(f"bytes for each sample: {each}")
    assert 0 < max(each.values()) <= 400


@with_and_without_packing
def test_an_idle_daemon_writes_nothing(start_daemon, clocks):
    daemon = start_daemon(
        "[channel a]\nkeep = 100d\n[model y]\ninputs = a\ntarget = y\nstep = 1m\n", clocks.env
    )
    daemon.client.ok("write", values={"a": 1})
    daemon.restart()

    def files():
        return {file.name: file.stat().st_mtime_ns for file in daemon.state.iterdir()}

    daemon.client.ok("write", values={})
    before = files()
    for _ in range(48):
        clocks.advance(HOUR)
        daemon.client.ok("status")
    assert files() == before
