"""The Flower app in examples/, set up by the commands of its page, on loopback.

Flower needs an older protobuf than the other tests, so it has an environment of its own.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from fleets import MODEL, machine_rows, peers_of
from harness import DEADLINE_SECONDS, ROOT, free_port, plant_truth, slow, wait_until
from manual import code_blocks, shell

FLOWER = ROOT / "build" / "flower-venv" / "bin"
EXAMPLE = ROOT / "examples" / "flower"
ENV = {
    "PATH": f"{FLOWER}:{os.environ['PATH']}",
    "PYTHONPATH": str(ROOT / "python"),
    "PYTHONUNBUFFERED": "1",
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
}

pytestmark = [
    slow,
    pytest.mark.skipif(not (FLOWER / "flwr").exists(), reason="needs flwr in build/flower-venv"),
]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Flower:
    """A SuperLink and its SuperNodes, each with a folder and a log."""

    def __init__(self, folder):
        self.folder, self.port, self.processes = folder, free_port(), {}
        self.home = folder / "link"
        shutil.copytree(EXAMPLE, self.home / "examples" / "flower")

    def command(self, start, changes=None):
        """The one block of the page that starts so."""
        (text,) = (block for block in code_blocks("flower.md", "sh") if block.startswith(start))
        for old, new in {"192.0.2.1": "127.0.0.1", "9092": self.port, **(changes or {})}.items():
            text = re.sub(rf"(?<!\w){re.escape(old)}(?!\w)", str(new), text)
        return text

    def shell(self, script):
        return shell(script, self.home, {**ENV, "FLWR_HOME": str(self.home)})

    def spawn(self, name, command):
        home = self.folder / name
        with open(home / "log", "ab") as log:
            self.processes[name] = subprocess.Popen(
                ["bash", "-c", f"exec {command}"],
                cwd=home,
                env={**os.environ, **ENV, "FLWR_HOME": str(home)},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_for(self, condition, what):
        def is_met():
            assert all(process.poll() is None for process in self.processes.values())
            return condition()

        wait_until(is_met, what)

    def start(self, daemons):
        self.shell(self.command("openssl"))
        self.spawn("link", self.command("flower-superlink"))
        self.wait_for(lambda: is_listening(self.port), "the SuperLink")
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.start_node, daemons, daemons.values()))
        self.wait_for(lambda: self.online() == len(daemons), "the nodes")

    def start_node(self, name, daemon):
        self.shell(self.command("ssh-keygen", {"pump-12": name}))
        (self.folder / name).mkdir()
        for file in (name, "link.crt"):
            shutil.copy(self.home / file, self.folder / name)
        changes = {"pump-12": name, "9094": free_port(), "/run/tanhd/tanhd.sock": daemon.socket}
        self.spawn(name, self.command("flower-supernode", changes))

    def online(self):
        nodes = json.loads(self.shell("flwr supernode list fleet --format json"))["nodes"]
        return sum(node["status"] == "online" for node in nodes)

    def stop(self, name):
        process = self.processes.pop(name)
        process.terminate()
        try:
            process.wait(DEADLINE_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            print((self.folder / name / "log").read_text())

    def exchange(self):
        config = 'model="y" expect="pump-1, pump-2, pump-3"'
        return self.shell(self.command("flwr run", {'model="flow"': config}))


@pytest.fixture
def flower(tmp_path):
    flower = Flower(tmp_path)
    yield flower
    with contextlib.ExitStack() as stack:
        for name in flower.processes:
            stack.callback(flower.stop, name)


def test_a_newcomer_borrows_whatever_befalls_the_other_nodes(flower, start_daemon):
    wider = MODEL.replace("a, b", "a, b, c")
    configs = {"pump-1": MODEL, "pump-2": wider, "pump-3": wider}
    daemons = {name: start_daemon(config) for name, config in configs.items()}
    newcomer = daemons["pump-3"]
    for seed, name in enumerate(["pump-1", "pump-2"]):
        rows = machine_rows(400, seed=seed)
        for i, row in enumerate(rows):
            row["values"]["c"] = i % 7
        daemons[name].client.ok("write", samples=rows)
        daemons[name].wait_for_version("y")
    inputs = {"a": 0.5, "b": 0.5, "c": 3}
    newcomer.client.refused("not_trained", "predict", model="y", inputs=inputs)
    flower.start(daemons)

    log = flower.exchange()
    assert "pump-3: has no version yet, so it only receives" in log
    assert "pump-1: refused the file of pump-2: " in log  # It has no channel c.
    assert "Done: 3 took part, 2 gave a file, and 2 took files" in log and "expected" not in log
    assert [set(peers_of(each)) for each in daemons.values()] == [
        set(),
        {"pump-1"},
        {"pump-1", "pump-2"},
    ]
    reply = newcomer.client.ok("predict", model="y", inputs=inputs)
    assert (reply["version"], reply["borrowed"]) == (0, {"share": 1, "peers": ["pump-1", "pump-2"]})
    assert reply["outputs"]["y"]["value"] == pytest.approx(plant_truth(0.5, 0.5), abs=0.5)

    for peer in ("pump-1", "pump-2"):
        newcomer.client.ok("withdraw", model="y", peer=peer)
    daemons["pump-2"].stop()
    log = flower.exchange()
    assert re.search(r"pump-2: left out: .*tanhd.sock", log)
    assert set(peers_of(newcomer)) == {"pump-1"}

    daemons["pump-2"].start()
    flower.stop("pump-1")
    assert "pump-1: is expected, but takes no part" in flower.exchange()
    assert set(peers_of(newcomer)) == {"pump-1", "pump-2"}


# More boxes than can be started, and failures for which a real SuperLink would wait a minute.
LARGE_FLEET = """
import json, random, sys, types
from flwr.app import ConfigRecord, Error, Message, RecordDict
from flwr.supercore.task_identity import TaskIdentity
from tanhd_fleet.server_app import exchange

TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
boxes = {node: {"name": f"box{node}", "file": b"file%d" % node} for node in range(10, 110)}
boxes[2] = {"name": "BOX10", "file": b""}
boxes[3] = {"name": "large\\nDone", "file": bytes(1_000_001)}
SILENT, GONE = 4, 5

class Grid:
    def get_node_ids(self):
        return random.sample([*boxes, SILENT, GONE], len(boxes) + 2)

    def send_and_receive(self, messages, timeout):
        for message in messages:
            node = message.metadata.dst_node_id
            message.metadata.__dict__["_message_id"] = str(node)
            if node == GONE:
                reply = Message(Error(3, "unavailable"), reply_to=message)
                reply.metadata.__dict__["_src_node_id"] = 1
                yield reply
            elif message.metadata.message_type == "query.offer":
                offered[boxes[node]["name"]] = sorted(message.content["request"])
                yield Message(RecordDict({"reply": ConfigRecord()}), reply_to=message)
            elif node != SILENT:
                yield Message(RecordDict({"reply": ConfigRecord(boxes[node])}), reply_to=message)

for run in range(2):
    offered = {}
    exchange(Grid(), types.SimpleNamespace(run_config={"peers": 32, "timeout": 9, "expect": ""}))
    print(json.dumps(offered, sort_keys=True))
"""


def test_a_large_fleet_gets_bounded_and_lasting_samples(tmp_path):
    (tmp_path / "fleet.py").write_text(LARGE_FLEET)
    env = {**ENV, "PYTHONPATH": str(EXAMPLE), "FLWR_HOME": str(tmp_path)}
    lines = shell("python -B fleet.py", tmp_path, env).splitlines()
    first, second = (json.loads(line) for line in lines if line.startswith("{"))
    assert first == second and len(first) == 102
    assert all(len(peers) == 32 and box not in peers for box, peers in first.items())
    loans = Counter(peer for peers in first.values() for peer in peers)
    assert loans.keys() == {f"box{node}" for node in range(11, 110)} and max(loans.values()) < 50
    assert {
        "node 4: left out: no reply in 9 s",
        "node 5: left out: unavailable",
        "BOX10: node 2 is not the only one of that name, so it only receives",
        "large?Done: its file has over 1,000,000 bytes, so it only receives",
    } <= set(lines)
