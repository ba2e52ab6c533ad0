"""Packed samples, backups, and a state folder that others have changed."""

import contextlib
import math
import random
import shutil
import signal
import sqlite3

import pytest
from harness import (
    HOUR,
    QUICK_MODEL,
    ROOT,
    START,
    data_file,
    plant_rows,
    run,
    wait_until,
    with_and_without_packing,
)

PACKED = "[store]\npack_after = 0s\n"


def write_wave(daemon, channels, count, first=0):
    for part in range(first, first + count, 5000):
        indexes = range(part, min(part + 5000, first + count))
        rows = [[START + i, *[round(20 + math.sin(i / 9), 2)] * len(channels)] for i in indexes]
        daemon.client.ok("write", channels=channels, rows=rows)


def problems(daemon):
    return " ".join(each["message"] for each in daemon.client.ok("status")["problems"])


def test_the_view_gives_the_same_through_the_extension_and_nothing_without_it(start_daemon):
    plain, packed = start_daemon(), start_daemon(PACKED)
    for daemon in plain, packed:
        write_wave(daemon, ["Flow rate", "b"], 6000)
        daemon.client.ok("write", time=START + 7, values={"b": None, "state": "1", "z": -0.0})
        daemon.client.ok("write", time=START + 0.5, values={"flow RATE": 0.1 + 0.2})
        daemon.client.ok("erase", channel="b", to=START + 5000, **{"from": START + 10})
    at = (START + 7) * 10**9
    for rest in (
        "",
        "WHERE channel = 'FLOW rate' AND time > {at} AND time <= {at} + 2e9",
        "WHERE channel IN ('b', 'z', 'nothing') AND time = {at}",
        "WHERE time < {at} OR channel = 'b'",
        "JOIN (SELECT time FROM samples WHERE channel = 'state') USING (time)",
    ):
        sql = f"SELECT time, channel, value FROM samples {rest.format(at=at)} ORDER BY 2, 1"
        assert repr(packed.query(sql)) == repr(plain.query(sql)) != "[]"
    with pytest.raises(sqlite3.OperationalError, match="extension_tanhd_sqlite"):
        packed.query("SELECT * FROM main.samples")  # Spelt so that the harness loads nothing.


def test_a_model_learns_the_same_from_packed_samples(start_daemon):
    values = []
    for daemon in start_daemon(QUICK_MODEL), start_daemon(PACKED + QUICK_MODEL):
        daemon.client.ok("pause")
        daemon.client.ok("write", samples=plant_rows(700))
        daemon.client.ok("write", samples=plant_rows(30, first=700))
        assert daemon.client.ok("train", model="y")["rows"] == 730
        values.append(daemon.client.ok("predict", model="y", at=START + 9 * HOUR)["outputs"])
    assert values[0] == values[1]


def test_an_idle_store_packs_when_the_time_has_come_and_shrinks(start_daemon, clocks):
    daemon = start_daemon("[store]\npack_after = 1h\n", clocks.env)
    write_wave(daemon, ["a", "b"], 30000)
    clocks.advance(HOUR - 300)
    before = daemon.samples()
    assert not daemon.is_packed()
    clocks.advance(600)
    wait_until(lambda: daemon.store()["bytes"] < 200000, "the store to shrink")
    assert daemon.is_packed() and daemon.samples() == before


def test_a_released_database_is_packed_whole(daemon):
    daemon.stop()
    shutil.copy(ROOT / "tests/e2e/released/database-1.db", daemon.database)
    before = daemon.query("SELECT channel, time, value FROM samples ORDER BY 1, 2")
    daemon.configure(PACKED)
    daemon.start()
    left = "SELECT 1 FROM settled UNION SELECT 1 FROM arrival"
    wait_until(lambda: not daemon.query(left), "all to be packed")
    assert daemon.samples() == before


def test_the_turbine_takes_under_two_and_a_half_bytes_a_sample(start_daemon):
    daemon = start_daemon(PACKED)
    files = [data_file(f"gas_turbine/gt_{year}.csv") for year in range(2011, 2016)]
    stored = daemon.ctl_json("import", "--every", "1h", "--start", "2011-01-01", *files)["stored"]
    daemon.stop()
    assert daemon.database.stat().st_size <= 2.5 * stored


def test_a_damaged_block_costs_that_block_alone_and_status_names_it(start_daemon):
    daemon = start_daemon(PACKED)
    write_wave(daemon, ["a", "b"], 20000)
    before = daemon.samples()
    daemon.stop()
    which = "id = (SELECT id FROM block WHERE channel = 2 ORDER BY newest LIMIT 1 OFFSET 3)"
    [(oldest, newest)] = daemon.query(f"SELECT oldest, newest FROM block WHERE {which}")
    daemon.query(f"UPDATE block SET data = CAST(substr(data, 2) || 'x' AS BLOB) WHERE {which}")
    with pytest.raises(sqlite3.OperationalError, match="is damaged"):
        daemon.query("SELECT count(*) FROM samples")

    daemon.start()
    left = [each for each in before if each[0] == "a" or not oldest <= each[1] <= newest]
    assert len(daemon.ctl("dump", "b").stdout.splitlines()) == 1 + len(left) - 20000
    [lost] = wait_until(lambda: daemon.store().get("damaged_blocks"), "the block to be named")
    assert (lost["channel"], lost["samples"]) == ("b", len(before) - len(left))
    assert f"samples of b, from {lost['from']} to {lost['to']}" in problems(daemon)
    assert daemon.samples() == left and daemon.client.ok("status")["samples"] == len(left)
    daemon.restart()
    assert daemon.store()["damaged_blocks"] == [lost] and "damaged" not in daemon.store()


def test_status_names_pack_after_well_before_pruning_starts(start_daemon):
    daemon = start_daemon("[store]\nmax_size = 10MB\n")
    assert "pack_after" not in daemon.ctl("status").stdout
    named_at = None
    for part in range(1000):
        write_wave(daemon, ["a"], 5000, first=5000 * part)
        if daemon.store()["pruned"]:
            break
        if not named_at and "pack_after" in problems(daemon):
            named_at = part
    assert named_at < 0.7 * part
    assert "pack_after" in daemon.ctl("status").stdout and "pack_after" not in problems(daemon)
    daemon.configure("[store]\nmax_size = 10MB\npack_after = 1d\n")
    daemon.client.ok("reload")
    assert "pack_after" not in daemon.ctl("status").stdout


def test_a_bad_pack_after_is_explained(daemon):
    daemon.configure("[store]\npack_after = soon\n")
    assert "or never" in run("tanhd", "-c", daemon.config, status=2).stderr


@with_and_without_packing
@pytest.mark.parametrize("name", ["tanhd.db", "monday.bak"])
def test_a_backup_in_an_empty_state_folder_restores_samples_and_models(trained, tmp_path, name):
    trained.feed("live value=1\n")
    assert trained.ctl_json("backup", tmp_path / name)["bytes"] == (tmp_path / name).stat().st_size
    before = trained.samples(), trained.client.ok("get_model", model="y")
    assert [file.name for file in tmp_path.iterdir()] == [name] and len(before[0]) == 601
    trained.stop()
    shutil.rmtree(trained.state)
    trained.state.mkdir()
    shutil.copy(tmp_path / name, trained.state)
    trained.start()
    assert (trained.samples(), trained.client.ok("get_model", model="y")) == before


def test_a_backup_is_refused_where_it_would_do_harm_or_cannot_be_written(daemon, tmp_path):
    assert "state folder" in daemon.ctl("backup", daemon.database, status=1).stderr
    assert "regular file" in daemon.ctl("backup", tmp_path, status=1).stderr
    assert "No such file" in daemon.ctl("backup", tmp_path / "no" / "such", status=1).stderr
    assert not list(tmp_path.iterdir())


def replace_database(daemon):
    with contextlib.closing(sqlite3.connect(daemon.folder / "other")) as other:
        other.execute("CREATE TABLE precious(x)")
    (daemon.folder / "other").rename(daemon.database)


MISHAPS = {
    "all files removed": lambda daemon: [file.unlink() for file in daemon.state.glob("tanhd.db*")],
    "the database removed": lambda daemon: daemon.database.unlink(),
    "the log removed": lambda daemon: (daemon.state / "tanhd.db-wal").unlink(),
    "the folder moved": lambda daemon: daemon.state.rename(daemon.folder / "moved"),
    "the database replaced": replace_database,
}


@with_and_without_packing
@pytest.mark.parametrize("mishap", MISHAPS)
def test_what_is_acknowledged_stays_when_the_files_are_taken_away(start_daemon, mishap):
    daemon = start_daemon()
    daemon.client.ok("write", time=START, values={"a": 1})
    daemon.client.ok("write", values={})
    MISHAPS[mishap](daemon)
    wait_until(
        lambda: daemon.client.call("write", time=START + 1, values={"a": 2})["ok"], "a write"
    )
    assert "removed or replaced" in problems(daemon)
    daemon.restart(signal.SIGKILL)
    assert daemon.values() == {"a": [1, 2]}
    if mishap == "the database replaced":
        assert b"precious" in (daemon.state / "tanhd.db.damaged-1" / "tanhd.db").read_bytes()


@with_and_without_packing
def test_salvage_goes_on_after_a_kill(start_daemon):
    daemon = start_daemon()
    write_wave(daemon, ["a", "b", "c"], 100000)
    daemon.stop()
    (daemon.state / "tanhd.db-mark").touch()
    daemon.start()
    wait_until(lambda: daemon.store()["damaged"]["salvaged"] > 0, "the copying to begin")
    daemon.restart(signal.SIGKILL)
    wait_until(lambda: not daemon.store().get("damaged", {}).get("salvaging"), "the copying")
    assert daemon.query("SELECT count(*) FROM samples") == [(300000,)]
    daemon.restart()
    assert "damaged" not in daemon.store()


@with_and_without_packing
def test_channels_that_keep_has_emptied_make_room_for_new_ones(start_daemon, clocks):
    daemon = start_daemon("[store]\nmax_size = 1MB\n[channel proc*]\nkeep = 1m\n", clocks.env)
    daemon.client.ok("write", values={"old": 1})
    for turn in range(1, 4):
        daemon.feed("".join(f"proc,pid={turn}{i:03} cpu={turn}\n" for i in range(499)))
        assert "at most 500" in daemon.client.refused("too_large", "write", values={"lab": 1})
        assert "limit of channels" in problems(daemon)
        clocks.advance(120)
        wait_until(lambda gone=499 * turn: daemon.store()["expired"] == gone, "the expiry")
    daemon.client.ok("write", values={"lab": 2})
    daemon.restart(signal.SIGKILL)
    assert daemon.values() == {"old": [1], "lab": [2]}


@with_and_without_packing
def test_models_share_the_room_and_the_one_that_loses_rows_says_so(start_daemon):
    model = "[model {0}]\ninputs = x\ntarget = {0}\nstep = 1m\nsteps = 10\nmembers = 1\n"
    daemon = start_daemon("[store]\nmax_size = 1MB\n" + model.format("lab") + model.format("dense"))
    daemon.client.ok("pause")
    chance = random.Random(1)
    for hour in range(40):
        rows = [
            [START + hour * HOUR + i, chance.random(), "" if i % 60 else 1, "" if i < HOUR else 1]
            for i in range(1, HOUR + 1)
        ]
        daemon.client.ok("write", channels=["x", "dense", "lab"], rows=rows)
    assert daemon.client.ok("train", model="lab")["rows"] == 40
    assert 50 < daemon.client.ok("train", model="dense")["rows"] < 2000
    assert "dense is losing" in problems(daemon) and "lab is losing" not in problems(daemon)


def test_a_large_write_means_the_same_by_the_shortcut_as_by_the_parser(start_daemon):
    """A tab between the rows makes the shortcut decline."""
    cells = ["-0", "-0.0", "1e3", "12.5E-2", "0.30000000000000004", "null", '""', '"on"', '"ä]"']
    cells += ["123456789012345678", '"a\\nb"', "true"]
    cells += ["01", "1.", "-", "1e999", "99999999999999999999", "[]", "1,2", '"a', "nul", "0x1"]
    daemons = start_daemon(), start_daemon()
    for number, cell in enumerate(cells):
        rows = [f"[{START + i}.5, {i}]" for i in range(600)] + [f'["2002-01-01", {cell}]']
        replies = []
        for daemon, space in zip(daemons, " \t"):
            text = f'{{"rows": [{space}{",".join(rows)}], "op":"write","channels":["c{number}"]}}\n'
            daemon.client.send(text.encode())
            replies.append(daemon.client.receive())
        assert replies[0] == replies[1] and replies[0]["ok"] == (number < 12)
    assert repr(daemons[0].samples()) == repr(daemons[1].samples())
