"""How people get to see a monitor: status, events, MQTT, the metrics and the page."""

import html
import json
import math
import random
import re
import shutil
import subprocess
import time

import pytest
from browser import DESK, PHONE, open_browser
from harness import BIN, DEADLINE_SECONDS, HOUR, QUICK_MODEL, slow, wait_until
from test_systemd import Manager
from web import ODD_NAME, Site, series, words

MONITOR = """
[monitor pump]
channels = flow, pressure, current, vib*
inputs = speed
step = 1h
when = running > 0
retrain_every = 1000d
"""
LEARNED = 400  # Rows.
VIBRATION = "vib " + ODD_NAME


class Pump:
    """A daemon that watches a simulated pump. Its rows reach the present after `rows` more."""

    def __init__(self, start_daemon, rows, config="", env=None):
        self.site = Site(lambda text: start_daemon(text, env), MONITOR + config)
        self.daemon = self.site.daemon
        self.random = random.Random(1)
        self.time = (int(time.time()) // HOUR - LEARNED - rows) * HOUR

    def row(self, faults):
        self.time += HOUR
        speed = 50 + 8 * math.sin(self.time / HOUR / 4) + self.random.gauss(0, 2)
        speed += faults.get("speed", 0)
        values = {"flow": speed / 5, "pressure": speed / 12, "current": 2 + speed / 9}
        values[VIBRATION] = speed / 20
        for name in values:
            values[name] += self.random.gauss(0, 0.03) + (faults.get(name) or 0)
        values.update(speed=speed, running=faults.get("running", 1))
        values.update({name: None for name, bias in faults.items() if bias is None})
        return {"time": self.time, "values": values}

    def learn(self):
        self.daemon.client.ok("write", samples=[self.row({}) for _ in range(LEARNED)])
        self.daemon.wait_for_model("pump", lambda pump: pump["time"], "its baseline")
        return self

    def run(self, rows, **faults):
        """Each fault is a channel's bias, or None for gaps. Waits for the last row's score."""
        self.daemon.client.ok("write", samples=[self.row(faults) for _ in range(rows)])
        newest = time.strftime("%FT%TZ", time.gmtime(self.time))
        return self.daemon.wait_for_model(
            "pump", lambda pump: pump["time"] == newest or pump["idle"], "the score"
        )

    def problems(self):
        problems = self.daemon.client.ok("status")["problems"]
        return [problem["message"] for problem in problems if problem.get("model") == "pump"]


def test_an_open_alarm_comes_first_everywhere_and_is_no_problem(start_daemon, daemon_folder):
    manager = Manager(daemon_folder / "notify")
    with manager.socket:
        pump = Pump(start_daemon, 40, env={**manager.env, "WATCHDOG_USEC": "0"}).learn()
        pump.run(20)
        entry = pump.run(20, **{VIBRATION: 1})
        manager.await_line("READY=1")
        pump.daemon.client.ok("reload")
        assert "STATUS=Alarm 1 of pump, on vib <script>" in manager.await_line("STATUS=Alarm")[-1]
    daemon, site = pump.daemon, pump.site

    status = daemon.client.ok("status")
    assert status["alarms"] == daemon.client.ok("alarms", open=True)["alarms"] != []
    assert list(status)[:2] == ["ok", "alarms"] and pump.problems() == []
    assert status["summary"].endswith("the monitor is watching.")
    assert (entry["state"], entry["alarm"], entry["counts"]["alarms"]) == ("alarm", 1, 1)
    worst = entry["channels"][0]
    assert worst["name"] == VIBRATION and entry["score"] > 1
    assert worst["actual"] - worst["expected"] == pytest.approx(1, abs=0.25)
    assert not {"live", "expected", "no_better", "drifting", "prediction"} & set(entry)
    text = daemon.ctl("status").stdout
    assert text.startswith("ALARM 1 of pump") and "tanhctl ack 1" in text and VIBRATION in text
    assert not re.search("label|error|interval|mse", text)

    labels = '{model="pump",channel="' + VIBRATION.replace("\\", "\\\\").replace('"', '\\"') + '"}'
    expected = {
        'tanhd_monitor_alarm{model="pump"}': 1,
        'tanhd_monitor_acknowledged{model="pump"}': 0,
        'tanhd_monitor_alarms_total{model="pump"}': 1,
        'tanhd_monitor_score{model="pump"}': entry["score"],
        'tanhd_model_can_predict{model="pump"}': 1,
        "tanhd_monitor_blamed" + labels: 1,
        "tanhd_monitor_measured" + labels: worst["actual"],
        "tanhd_monitor_expected" + labels: worst["expected"],
    }
    found = series(site)
    assert {name: found.get(name) for name in expected} == pytest.approx(expected)
    assert not [name for name in found if re.search("label|drift|anomal|no_better", name)]
    if shutil.which("promtool"):
        metrics = site.get("/metrics").encode()
        subprocess.run(["promtool", "check", "metrics"], input=metrics, check=True)

    daemon.client.ok("ack", alarm=1, note=ODD_NAME)
    assert series(site)['tanhd_monitor_acknowledged{model="pump"}'] == 1
    assert f"Acknowledged: {ODD_NAME}" in daemon.ctl("status").stdout
    page = site.get("/")
    assert "<script" not in page and f"Acknowledged: {ODD_NAME}" in words(page)
    assert words(page).index("pump is in alarm") < words(page).index("is watching")


def test_its_own_troubles_are_problems_but_idle_and_unfamiliar_are_not(start_daemon):
    pump = Pump(start_daemon, 9)
    daemon = pump.daemon
    assert daemon.model("pump")["learning"] and daemon.model("pump")["state"] is None
    assert any("is learning what is normal" in problem for problem in pump.problems())
    assert "it can raise no alarm yet" in pump.site.get("/")
    assert series(pump.site)['tanhd_monitor_learning{model="pump"}'] == 1

    pump.learn()
    (problem,) = pump.problems()
    assert "has had nothing to score since" in problem and daemon.model("pump")["silent"]
    assert 'tanhd_monitor_score{model="pump"}' not in series(pump.site)

    entry = pump.run(7, current=None)
    assert (entry["state"], entry["missing"]) == ("normal", ["current"])
    (problem,) = pump.problems()
    assert "no fresh value of current" in problem
    assert series(pump.site)['tanhd_monitor_missing{model="pump",channel="current"}'] == 1

    assert pump.run(1, speed=60)["state"] == "unfamiliar" and pump.problems() == []
    assert pump.run(1, running=0)["state"] == "idle" and pump.problems() == []
    assert "the monitor is idle" in daemon.ctl("status").stdout

    daemon.configure(MONITOR.replace("vib*", "vib*, tmep*"))
    daemon.client.ok("reload")
    assert any('no channel that matches "tmep*"' in problem for problem in pump.problems())
    daemon.client.ok("write", values={f"tmep{i}": 1 for i in range(600)})
    assert any("more than the limit of 512" in problem for problem in pump.problems())


def test_subscribers_and_watch_hear_of_scores_and_of_an_alarms_start_and_end(start_daemon):
    pump = Pump(start_daemon, 61)
    by_default, by_name = pump.daemon.connect(), pump.daemon.connect()
    by_default.ok("subscribe")
    by_name.ok("subscribe", events=["alarm"])
    pump.learn()
    command = [BIN / "tanhctl", "-s", pump.daemon.socket, "watch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            assert any("serving version 1" in line for line in watcher.stdout)
            pump.run(10, pressure=1)
            pump.run(50)
            newest = pump.run(1)["time"]
            assert any("pump: ALARM 1: pressure was" in line for line in watcher.stdout)
            assert any("pump: alarm 1 has ended" in line for line in watcher.stdout)
            assert any(f"{newest} pump: normal, score" in line for line in watcher.stdout)
        finally:
            watcher.terminate()

    start, end = by_name.receive(), by_name.receive()
    (stored,) = pump.daemon.client.ok("alarms")["alarms"]
    assert (start["event"], start["from"], start["to"]) == ("alarm", stored["from"], None)
    assert end == {"event": "alarm", **stored} and stored["to"]
    while (event := by_default.receive()).get("time") != newest:
        assert event["event"] in ("model", "prediction") and "error" not in event
    predicted = pump.daemon.client.ok("predict", model="pump", at=newest)
    assert set(event) - {"event"} == set(predicted) - {"ok"}
    assert event["score"] == pytest.approx(predicted["score"], rel=0.01)


def test_home_assistant_has_the_alarm_for_as_long_as_it_is_true(start_daemon, broker, clocks):
    broker.start()
    section = broker.config("publish = tanhd", "topics = #")
    pump = Pump(start_daemon, 60, section, clocks.env)
    daemon = pump.daemon

    def wait_for_state(**fields):
        broker.wait_for_retained(
            "tanhd/pump/state", lambda text: text and fields.items() <= json.loads(text).items()
        )

    wait_for_state(learning=True, problem=None, value=None)
    alarm, score = broker.sensors("binary_sensor")["pump alarm"], broker.sensors()["pump score"]
    assert alarm["device_class"] == "problem" and alarm["unique_id"] != score["unique_id"]
    assert alarm["state_topic"] == score["state_topic"] == "tanhd/pump/state"
    assert alarm["value_template"] == "{{ value_json.problem }}"

    pump.learn()
    with broker.listen() as messages:
        while messages.get(timeout=DEADLINE_SECONDS).topic != "listening":
            pass
        pump.run(10, pressure=1)
        while (message := messages.get(timeout=DEADLINE_SECONDS)).topic != "tanhd/pump/alarm":
            pass
    assert json.loads(message.payload)["channels"][0]["name"] == "pressure"
    wait_for_state(problem="ON", alarm=1, acknowledged=False)
    daemon.client.ok("ack", alarm=1)
    wait_for_state(problem="ON", acknowledged=True)

    broker.stop()  # It forgets what it has retained.
    broker.start()
    wait_for_state(problem="ON", alarm=1)
    assert daemon.source("mqtt m")["samples"] == 0
    daemon.stop()
    broker.publish(("tanhd/pump/state", ""), retain=True)
    daemon.start()
    wait_for_state(problem="ON", alarm=1)

    wait_for_state(problem="OFF", state="normal", value=pump.run(50)["score"])
    clocks.advance(10 * HOUR)
    wait_until(lambda: daemon.model("pump")["silent"], "the silence")
    wait_for_state(problem=None, silent=True, value=None)

    daemon.stop()
    daemon.configure(section)
    daemon.start()
    wait_until(lambda: list(broker.retained()) == ["tanhd/status"], "the sensors to go")


@pytest.fixture
def twice_in_alarm(start_daemon):
    """One alarm has ended, and one is open."""
    pump = Pump(start_daemon, 200, QUICK_MODEL).learn()
    pump.run(60)
    pump.run(20, pressure=1)
    pump.run(100)
    pump.run(20, **{VIBRATION: 1})
    return pump


def test_the_page_plots_recorded_scores_and_marks_the_rest_as_a_fit(twice_in_alarm):
    site = twice_in_alarm.site

    def shown(route):
        page = site.get(route)
        return re.findall(r"id='alarm-(\d+)'", page), page.count("<rect class='fit'")

    assert shown("/?model=pump") == (["2", "1"], 1)
    assert shown("/?model=pump&range=2d") == (["2"], 0)
    assert shown("/?model=pump&range=2d&to=-12d") == ([], 1)
    assert VIBRATION in words(site.get("/?model=pump")).partition("Its channels")[2]
    page = site.get("/")
    assert "what version 1 makes of those rows now" in words(page)
    assert page.count("Measured and expected values") >= 1 and shown("/")[0] == ["2"]
    older = html.unescape(re.search(r"<td><a href='(\?[^']*)'>1<", page)[1])
    assert shown("/" + older)[0] == ["1"]

    daemon = twice_in_alarm.daemon
    daemon.stop()
    daemon.query("DELETE FROM record")
    daemon.start()
    daemon.wait_for_model("pump", lambda pump: pump["time"], "its newest row")
    alarm_1 = site.get("/?model=pump").partition("id='alarm-1'")[2]
    assert "Measured and expected values" in alarm_1 and "pressure" in alarm_1

    daemon.client.ok("rebaseline", model="pump")
    assert shown("/?model=pump") == (["2", "1"], 0)
    assert "is in alarm" not in site.get("/") and "can raise no alarm yet" in site.get("/")


def test_a_fit_of_too_many_rows_is_spread_over_all_of_them(start_daemon):
    rows = 20000
    pump = Pump(start_daemon, rows - LEARNED, "window = 400\n")
    for is_last in (False, True):
        half = [pump.row({}) for _ in range(rows // 2)]
        pump.daemon.client.ok("write", samples=half, import_end=is_last)
    pump.daemon.wait_for_model("pump", lambda pump: pump["time"], "its baseline")
    page = pump.site.get(f"/?model=pump&range={rows}h")
    assert "short runs of them are shown" in page
    shaded = re.findall(r"class='fit' x='([\d.]+)%' width='([\d.]+)%'", page)
    assert sum(float(width) for _, width in shaded) > 95


@slow
def test_the_page_fits_a_desk_and_a_phone(twice_in_alarm):
    with open_browser() as browser:
        for route, width in (("/", DESK), ("/?model=pump", PHONE)):
            browser.open(twice_in_alarm.site.url + route, width)
            assert browser.faults() == []
            assert browser.texts(".open-alarms b") == [VIBRATION]
