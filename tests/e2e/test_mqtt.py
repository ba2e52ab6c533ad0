"""MQTT, against a mosquitto of the test's own on loopback."""

import getpass
import json
import os
import shutil
import socket
import subprocess

import pytest
from harness import START, example, free_port, wait_until
from paho.mqtt import publish

MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="needs the mosquitto broker")


class Broker:
    """Messages are published through a second port, which is open to all."""

    def __init__(self, folder):
        self.folder = folder
        self.port, self.open_port = free_port(), free_port()
        self.process = None

    def config(self, *keys, scheme="mqtt"):
        return "\n".join(["[mqtt m]", f"url = {scheme}://localhost:{self.port}", *keys, ""])

    def start(self, *settings):
        lines = [f"user {getpass.getuser()}", "per_listener_settings true"]
        lines += [f"listener {self.port} 127.0.0.1", *(settings or ["allow_anonymous true"])]
        lines += [f"listener {self.open_port} 127.0.0.1", "allow_anonymous true"]
        (self.folder / "broker.conf").write_text("\n".join(lines) + "\n")
        self.process = subprocess.Popen([MOSQUITTO, "-c", "broker.conf"], cwd=self.folder)
        wait_until(self._listens, "the broker")

    def _listens(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.open_port)) == 0

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def publish(self, *messages, retain=False):
        """Each is a topic and a payload: a text, or anything else as JSON."""
        texts = [(t, p if isinstance(p, str) else json.dumps(p), 1, retain) for t, p in messages]
        publish.multiple(texts, "127.0.0.1", self.open_port)


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path)
    yield broker
    broker.stop()


def test_the_example_takes_what_its_devices_send(start_daemon, broker):
    broker.start()
    daemon = start_daemon(example("mqtt.ini").replace("1883", str(broker.port)))
    daemon.wait_for_source("mqtt home", state="connected")
    broker.publish(
        ("zigbee2mqtt/room", {"temperature": 18.5, "occupancy": True, "update": {"state": "idle"}}),
        ("zigbee2mqtt/room/set", {"temperature": 30}),
        ("tele/heater/SENSOR", {"Time": "2026-01-01T01:00:00", "ENERGY": {"Power": 740}}),
        ("tele/heater2/SENSOR", {"ENERGY": {"Power": 5}}),
        ("loft-node/sensor/duct_temp/state", "23.8"),
        ("loft-node/sensor/duct_temp/state", "23,9"),
        ("loft-node/sensor/duct_temp/state", "unavailable"),
        ("loft-node/switch/fan/state", "ON"),
        ("tele/heater/LWT", "Offline"),
    )
    daemon.wait_for_source("mqtt home", samples=8, rejects=1)
    assert daemon.values() == {
        "zigbee2mqtt/room.temperature": [18.5],
        "zigbee2mqtt/room.occupancy": [1],
        "tele/heater/SENSOR.ENERGY.Power": [740, None],
        "tele/heater2/SENSOR.ENERGY.Power": [5],
        "loft-node/sensor/duct_temp/state": [23.8, None],
        "loft-node/switch/fan/state": [1],
    }
    assert daemon.model("duct")["waiting_for"].startswith("labelled rows")
    assert '"23,9" is not a number' in daemon.ctl("channels").stdout


def test_a_retained_message_counts_only_with_its_own_time(start_daemon, broker):
    broker.start()
    broker.publish(("a", "1"), ("b", {"v": 2, "ts": START}), retain=True)
    daemon = start_daemon(broker.config("topics = #", "time_field = ts"))
    daemon.wait_for_source("mqtt m", samples=1, ignored=1)
    assert daemon.samples() == [("b.v", START * 10**9, 2)]
    broker.publish(("a", "3"), retain=True)
    daemon.wait_for_source("mqtt m", samples=2)


def test_it_starts_with_the_broker_down_and_outlasts_a_restart(start_daemon, broker):
    daemon = start_daemon(broker.config("topics = a, b/+"))
    assert "Connection refused" in daemon.wait_for_source("mqtt m", state="failed")["detail"]
    for first in (0, 300):
        broker.start()
        daemon.wait_for_source("mqtt m", state="connected")
        broker.publish(*(("b/c", i) for i in range(first, first + 300)))
        daemon.wait_for_source("mqtt m", samples=first + 300)
        broker.stop()
        daemon.wait_for_source("mqtt m", state="failed")
    assert daemon.values() == {"b/c": list(range(600))}


def test_a_reload_keeps_an_unchanged_connection_and_renews_a_changed_one(start_daemon, broker):
    broker.start()
    daemon = start_daemon(broker.config("topics = a"))
    daemon.wait_for_source("mqtt m", state="connected")
    broker.publish(("a", 1))
    daemon.wait_for_source("mqtt m", samples=1)
    daemon.client.ok("reload")
    broker.publish(("a", 2))
    daemon.wait_for_source("mqtt m", samples=2)
    daemon.configure(broker.config("topics = b"))
    daemon.client.ok("reload")
    daemon.wait_for_source("mqtt m", state="connected", samples=0)
    broker.publish(("a", 3), ("b", 4), ("b", "x" * (2 << 20)))
    assert "1 MiB" in daemon.wait_for_source("mqtt m", rejects=1)["last_reject"]["message"]
    assert daemon.values() == {"a": [1, 2], "b": [4]}


def test_a_wrong_password_is_named_and_a_mended_one_needs_no_reload(start_daemon, broker):
    command = ["mosquitto_passwd", "-b", "-c", "accounts", "tanhd", "open sesame"]
    subprocess.run(command, cwd=broker.folder, check=True)
    broker.start("password_file accounts")
    password = broker.folder / "password"
    password.write_text("guess\n")
    keys = ["topics = #", "username = tanhd", f"password_file = {password}"]
    daemon = start_daemon(broker.config(*keys))
    assert "not authorised" in daemon.wait_for_source("mqtt m", state="failed")["detail"]
    password.write_text("open sesame\n")
    daemon.wait_for_source("mqtt m", state="connected")
    assert "sesame" not in daemon.log() + daemon.ctl("status").stdout


def make_certificate(folder, name, host):
    command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
        -keyout {name}.key -out {name}.pem -subj /CN={host} -addext subjectAltName=DNS:{host}"""
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("host", "trusted", "state"),
    [
        ("localhost", "broker", "connected"),
        ("localhost", "other", "failed"),
        ("elsewhere", "broker", "failed"),
    ],
)
def test_tls_needs_the_right_signer_and_name(start_daemon, broker, host, trusted, state):
    for name in ("broker", "other"):
        make_certificate(broker.folder, name, host)
    broker.start("allow_anonymous true", "certfile broker.pem", "keyfile broker.key")
    ca_file = f"ca_file = {broker.folder}/{trusted}.pem"
    daemon = start_daemon(broker.config("topics = #", ca_file, scheme="mqtts"))
    source = daemon.wait_for_source("mqtt m", state=state)
    if state == "failed":
        assert "TLS failed" in source["detail"]
        return
    broker.publish(("a", 1))
    daemon.wait_for_source("mqtt m", samples=1)


def test_a_broker_that_never_answers_delays_nothing(start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"mqtts://127.0.0.1:{mute.getsockname()[1]}"
        daemon = start_daemon(f"[mqtt m]\nurl = {url}\ntopics = #\n")
        assert daemon.source("mqtt m")["state"] == "connecting"
        daemon.stop()


def test_a_fault_or_going_offline_ends_only_that_devices_holds(start_daemon, broker):
    broker.start()
    daemon = start_daemon(broker.config("topics = #"))
    daemon.client.ok("write", values={"boiler.lab": 7})
    daemon.wait_for_source("mqtt m", state="connected")
    broker.publish(
        ("boiler", {"relay": "on", "flow": 3}),
        ("boiler", {"relay": "overpower"}),
        ("boiler/status", "offline"),
    )
    daemon.wait_for_source("mqtt m", samples=4)
    assert daemon.values() == {
        "boiler.lab": [7],
        "boiler.relay": [1, None],
        "boiler.flow": [3, None],
    }
