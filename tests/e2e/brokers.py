"""A mosquitto of the test's own, on loopback."""

import contextlib
import getpass
import json
import os
import queue
import re
import shutil
import socket
import subprocess

from harness import DEADLINE_SECONDS, free_port, wait_until
from paho.mqtt import client, publish

MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")


def make_certificate(folder, name, host):
    command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
        -keyout {name}.key -out {name}.pem -subj /CN={host} -addext subjectAltName=DNS:{host}"""
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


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
        """Each is a topic and a payload: a text, bytes, or anything else as JSON."""
        texts = [
            (t, p if isinstance(p, (str, bytes)) else json.dumps(p), 1, retain) for t, p in messages
        ]
        publish.multiple(texts, "127.0.0.1", self.open_port)

    @contextlib.contextmanager
    def listen(self):
        """Gives a queue of all messages from now on, after those that are retained."""
        messages = queue.Queue()
        listener = client.Client(client.CallbackAPIVersion.VERSION2)
        listener.on_message = lambda _client, _data, message: messages.put(message)
        listener.connect("127.0.0.1", self.open_port)
        listener.subscribe("#")
        listener.publish("listening")
        listener.loop_start()
        try:
            yield messages
        finally:
            listener.disconnect()
            listener.loop_stop()

    def retained(self, read=lambda payload: payload.decode(errors="replace")):
        """The payloads, by topic."""
        found = {}
        with self.listen() as messages:
            while (message := messages.get(timeout=DEADLINE_SECONDS)).topic != "listening":
                if message.retain:
                    found[message.topic] = read(message.payload)
        return found

    def wait_for_retained(self, topic, condition):
        wait_until(lambda: condition(self.retained().get(topic)), f"a change of {topic}")

    def sensors(self, kind="sensor"):
        """What Home Assistant would discover, by name."""
        pattern = rf"homeassistant/{kind}/[-\w]+/[-\w]+/config"
        found = [text for t, text in self.retained().items() if re.fullmatch(pattern, t, re.ASCII)]
        return {sensor["name"]: sensor for sensor in map(json.loads, found)}
