"""Predictions are recorded at each step, and the page shows them as they were."""

import re
import resource
import shutil
import signal

from clocks import MINUTE
from harness import HOUR, QUICK_MODEL, START, plant_rows, plant_values, wait_until
from web import Site

FAST_MODEL = QUICK_MODEL.replace("step = 1h", "step = 10ms")


def recorded(site, query=""):
    found = re.search(r"([\d,]+) predictions? as recorded", site.get("/" + query))
    return int(found[1].replace(",", "")) if found else 0


def stored(daemon):
    return daemon.query("SELECT total(count) FROM record WHERE series NOT LIKE 'anomaly %'")[0][0]


class Plant:
    """A trained model with hourly steps, on clocks that stand in the middle of a step."""

    def __init__(self, start_daemon, clocks, config=QUICK_MODEL, extra=lambda values: {}):
        self.clocks, self.hour, self.extra = clocks, 200, extra
        clocks.step_to(START + 199.5 * HOUR)
        self.site = Site(lambda text: start_daemon(text, clocks.env), config)
        self.daemon = self.site.daemon
        rows = plant_rows(200)
        for row in rows:
            row["values"].update(extra(row["values"]))
        self.daemon.client.ok("write", samples=rows)
        self.daemon.wait_for_version("y")
        self.daemon.client.ok("pause")

    def run(self, hours):
        for _ in range(hours):
            values = plant_values(self.hour)
            self.daemon.client.ok("write", values=values | self.extra(values))
            self.daemon.client.ok("status")  # By then its timer is set.
            self.clocks.advance(HOUR)
            self.daemon.client.ok("status")
            self.hour += 1


def test_each_step_is_recorded_unasked_and_stays_as_it_was(start_daemon, clocks):
    plant = Plant(start_daemon, clocks)
    site, daemon = plant.site, plant.daemon
    plant.run(12)
    page = site.get("/")
    assert "12 predictions as recorded at the time, by version 1." in page
    assert "the 200 shaded rows" in page and "Absolute error of the recorded predictions" in page

    def line():
        page = site.get("/?range=10h&to=2001-01-09T19:00")
        return re.findall(r"class='(?:line|area) model' d='M(\d+,[^']*)'", page)[:2]

    before = line()
    daemon.client.ok("train", model="y", force=True)
    plant.run(3)
    daemon.restart()
    assert len(before) == 2 and line() == before
    assert recorded(site) == stored(daemon) == 15
    assert "by version 1 at first and version 2 at last" in site.get("/")
    assert recorded(site, "?range=365d") == 15
    assert set(daemon.values()) == {"a", "b", "y"}
    assert {each["name"] for each in daemon.client.ok("channels")["channels"]} == {"a", "b", "y"}


def test_a_record_is_what_a_subscriber_was_told(start_daemon, clocks):
    plant = Plant(start_daemon, clocks, QUICK_MODEL + "horizon = 1h-3h\n")
    listener = plant.daemon.connect()
    listener.ok("subscribe", events=["prediction"])
    plant.run(1)
    told = listener.receive()["outputs"]["y"]
    plant.daemon.stop()
    rows = plant.daemon.query("SELECT newest / 1000000000, version, mean, low, high FROM record")
    assert [list(row) for row in rows] == [
        [START + 203 * HOUR, 1, told["value"], told["low"], told["high"]]
    ]


def test_a_model_of_equations_is_recorded_too(start_daemon, clocks):
    keys = "states = y\nparameters = k=0.0001\nequations = k*(a + b + 10 - y)\nhorizon = 2h\n"
    plant = Plant(start_daemon, clocks, QUICK_MODEL + keys)
    plant.run(4)
    assert recorded(plant.site) == 4


def test_classes_are_recorded_and_not_misread_under_other_categories(start_daemon, clocks):
    config = QUICK_MODEL.replace("target = y", "target = state") + "[channel state]\n"
    plant = Plant(
        start_daemon,
        clocks,
        config + "categories = low, high\n",
        lambda values: {"state": "high" if values["a"] > 0 else "low"},
    )
    plant.run(12)
    assert recorded(plant.site) == 12 and "Wrong classes among" in plant.site.get("/")
    plant.daemon.configure(plant.site.section + config + "categories = high, low\n")
    plant.daemon.client.ok("reload")
    plant.daemon.client.ok("train", model="y", force=True)
    assert recorded(plant.site) == 0


def test_a_model_without_inputs_writes_nothing_and_is_woken_by_a_live_source(start_daemon, clocks):
    config = QUICK_MODEL.replace("a, b", "m.a") + "[store]\ncommit_every = 1d\n"
    plant = Plant(start_daemon, clocks, config, lambda values: {"m.a": values["a"]})
    daemon = plant.daemon

    def pass_hours(count):
        for _ in range(count):
            clocks.advance(HOUR)
            daemon.client.ok("status")
            daemon.client.ok("status")  # By then its timers have run.
        daemon.client.ok("write", values={})
        return (daemon.state / "tanhd.db-wal").stat().st_mtime_ns

    assert pass_hours(24) == pass_hours(24)
    clocks.advance(2 * HOUR)
    before = recorded(plant.site)
    daemon.feed("m a=1\n")
    daemon.wait_for_source("ingest", samples=1)
    pass_hours(1)
    assert wait_until(lambda: recorded(plant.site) - before, "the record") == 1


def test_a_fast_model_is_recorded_once_a_second(start_daemon):
    site = Site(start_daemon, FAST_MODEL + "[channel a]\nhold = 1h\n[channel b]\nhold = 1h\n")
    daemon = site.daemon
    rows = plant_rows(200)
    daemon.client.ok("write", samples=rows)
    daemon.wait_for_version("y")
    daemon.connect().ok("subscribe", events=["prediction"])
    daemon.client.ok("write", values={"a": 1, "b": 1})
    wait_until(lambda: recorded(site, "?range=1h") >= 3, "three records")
    daemon.stop()
    [[count, seconds]] = daemon.query("SELECT count, (newest - oldest) / 1e9 FROM record")
    assert 3 <= count <= seconds + 2


def test_records_survive_a_kill_a_backup_and_damage(start_daemon, clocks, tmp_path):
    plant = Plant(start_daemon, clocks)
    daemon = plant.daemon
    plant.run(5)
    wait_until(lambda: recorded(plant.site) == 5, "the records")
    clocks.advance(6 * MINUTE)
    wait_until(lambda: daemon.client.ok("status") and stored(daemon) == 5, "the records' commit")
    daemon.restart(signal.SIGKILL)
    daemon.ctl("backup", tmp_path / "copy.db")
    daemon.stop()
    shutil.rmtree(daemon.state)
    daemon.state.mkdir()
    shutil.copy(tmp_path / "copy.db", daemon.state)
    daemon.start()
    assert recorded(plant.site) == 5

    daemon.stop()
    [[page]] = daemon.query("SELECT rootpage FROM sqlite_master WHERE name = 'arrival'")
    with open(daemon.database, "r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    daemon.start()
    wait_until(lambda: "no more can be read" in daemon.log(), "the salvage")
    assert recorded(plant.site) == 5


def test_records_that_a_failing_disk_costs_are_counted_and_logged(start_daemon, clocks):
    plant = Plant(start_daemon, clocks)
    daemon = plant.daemon
    plant.run(1)
    wait_until(lambda: recorded(plant.site) == 1, "the record")
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    clocks.advance(6 * MINUTE)
    wait_until(lambda: "tanhd_store_lost_records_total 1\n" in plant.site.get("/metrics"), "a loss")
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
    plant.run(1)
    daemon.stop()
    assert "predictions are not being recorded" in daemon.log()
    assert "recording predictions again" in daemon.log() and stored(daemon) == 1
