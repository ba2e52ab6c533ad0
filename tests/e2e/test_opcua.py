"""The OPC UA bridge in examples/, between asyncua's own server and a real daemon.

TANHD_OPCUA_PYTHON names another Python to run the bridge with, such as one with an older asyncua.
"""

import contextlib
import hashlib
import math
import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest
from harness import DEADLINE_SECONDS, ROOT, free_port, slow, wait_until
from manual import code_blocks, shell

pytest.importorskip("asyncua", reason="needs asyncua")

from asyncua import sync, ua
from asyncua.crypto.permission_rules import User, UserRole

pytestmark = slow  # The bridge is Python, so a sanitizer has nothing new to see.

EXAMPLE = ROOT / "examples" / "opcua"
COMMAND = [os.environ.get("TANHD_OPCUA_PYTHON", sys.executable), "-B", EXAMPLE / "bridge.py"]
URI = "urn:example:plc"
CODES = ua.StatusCodes


class Plc:
    """A server whose nodes have string identifiers. It keeps its port through a restart."""

    def __init__(self):
        self.url = f"opc.tcp://127.0.0.1:{free_port()}"
        self.server = None

    def start(self, values, before=None):
        self.server = sync.Server()
        self.server.set_endpoint(self.url)
        self.server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        if before:
            before(self.server)
        self.index = self.server.register_namespace(URI)
        for name, value in values.items():
            self.add(name, value)
        self.server.start()

    def stop(self):
        server, self.server = self.server, None
        if server:
            server.stop()

    def add(self, name, value, index=None):
        self.server.nodes.objects.add_variable(ua.NodeId(name, index or self.index), name, value)

    def set(self, name, value, status=CODES.Good):
        data = ua.DataValue(ua.Variant(value), ua.StatusCode(status))
        self.server.write_attribute_value(ua.NodeId(name, self.index), data)

    @contextlib.contextmanager
    def frozen(self):
        """As behind a pulled cable: connections stay open, and nothing answers."""
        thaw = threading.Event()
        self.server.tloop.loop.call_soon_threadsafe(thaw.wait)
        try:
            yield
        finally:
            thaw.set()


class Bridge:
    def __init__(self, daemon, url):
        self.daemon, self.url, self.process = daemon, url, None
        self.config = daemon.folder / "opcua.conf"
        self.log_file = daemon.folder / "bridge.log"

    def start(self, nodes, keys="security = none"):
        self.config.write_text(
            f"[bridge]\nurl = {self.url}\nname = plc\nevery = 50ms\n{keys}\n[nodes {URI}]\n{nodes}"
        )
        self.run()

    def run(self):
        self.config.write_text(
            self.config.read_text().replace("[bridge]\n", "[bridge]\nsocket = tanhd.sock\n")
        )
        with open(self.log_file, "w") as log:
            self.process = subprocess.Popen([*COMMAND, self.config], stderr=log)

    def log(self):
        return self.log_file.read_text()

    def wait_for_log(self, text):
        wait_until(lambda: self.process.poll() is not None or text in self.log(), text)
        assert self.process.poll() is None

    def wait_for(self, **newest):
        """Until those are the newest samples, with None for a gap. Returns all values."""

        def values_if_met():
            assert self.process.poll() is None
            values = {name[len("plc.") :]: each for name, each in self.daemon.values().items()}
            return all(values.get(k, [])[-1:] == [v] for k, v in newest.items()) and values

        return wait_until(values_if_met, newest)


@pytest.fixture
def plc():
    plc = Plc()
    yield plc
    plc.stop()


@pytest.fixture
def bridge(start_daemon, plc):
    config = '[channel plc.mode]\ncategories = idle, say "a\\b" x=1\n'
    bridge = Bridge(start_daemon(config), plc.url)
    yield bridge
    print(bridge.log())
    bridge.process.terminate()
    assert bridge.process.wait(DEADLINE_SECONDS) == -signal.SIGTERM
    assert "Traceback" not in bridge.log()


def test_a_status_is_judged_by_its_top_two_bits(plc, bridge):
    plc.start({"Flow": 1.0, "Still": 7})
    bridge.start("flow = s=Flow\nstill = s=Still\n")
    bridge.wait_for(flow=1)
    plc.set("Flow", 2.0, CODES.GoodLocalOverride)
    bridge.wait_for(flow=2)
    for status in (CODES.BadSensorFailure, CODES.UncertainLastUsableValue, 0xC0000000) * 2:
        plc.set("Flow", 99.0, status)
        bridge.wait_for(flow=None)
        plc.set("Flow", 3.0, 0x00000500)  # Good, and at its lower limit.
        bridge.wait_for(flow=3)
    plc.set("Flow", math.nan)
    before = len(bridge.wait_for(flow=None)["still"])

    wait_until(lambda: len(bridge.wait_for(still=7)["still"]) > before + 10, "an unchanged value")
    values = bridge.wait_for(still=7)
    assert set(values["flow"]) == {1, 2, 3, None} and set(values["still"]) == {7}
    assert values["flow"][-2:] == [3, None]
    assert bridge.log().count("plc.flow: a gap, since its status is BadSensorFailure") == 1


def test_uncertain_values_can_be_kept(plc, bridge):
    plc.start({"Flow": 1.0})
    bridge.start("flow = s=Flow\n", "security = none\nuncertain = keep")
    bridge.wait_for(flow=1)
    plc.set("Flow", 2.0, CODES.UncertainSensorNotAccurate)
    bridge.wait_for(flow=2)
    plc.set("Flow", 2.0, CODES.BadSensorFailure)
    bridge.wait_for(flow=None)


def test_names_and_text_stay_text(plc, bridge):
    word = 'say "a\\b" x=1'
    plc.start({"Mode": word, '"DB 1"."a;b"': True, "Note": ua.LocalizedText("a"), "List": [1, 2]})
    bridge.config.write_text(
        f"\ufeff[bridge]\r\nURL = {plc.url} ; the kiln\r\nname = plc # 1\r\nevery = 50 ms\r\n"
        f'security = None\r\n[nodes {URI}]\r\nmode = s=Mode\r\nÖl, "a\\,b": 5% = s="DB 1"."a;b"\r\n'
        "note = s=Note\r\nlist = s=List\r\n"
    )
    bridge.run()
    name = 'Öl, "a\\,b": 5%'
    bridge.wait_for(mode=word, list=None, **{name: 1})
    assert "plc.list: a gap, since it is a list" in bridge.log()
    assert "plc.note" not in bridge.log()
    plc.set("Note", ua.LocalizedText('x"\nplc forged=1\n\\'))
    plc.set("Mode", "idle")
    assert bridge.wait_for(mode="idle").keys() == {"mode", "list", name}
    assert bridge.daemon.source("ingest")["rejects"] == 0


def test_a_lost_server_is_a_gap_and_its_namespaces_may_move(plc, bridge):
    bridge.start("flow = s=Flow\n")
    bridge.wait_for(flow=None)
    plc.start({"Flow": 1.0})
    bridge.wait_for(flow=1)
    old_index = plc.index
    plc.stop()
    bridge.wait_for(flow=None)

    def take_the_old_index(server):
        assert server.register_namespace("urn:example:other") == old_index
        plc.add("Flow", 99.0, old_index)

    plc.start({"Flow": 2.0}, take_the_old_index)
    values = bridge.wait_for(flow=2)["flow"]
    assert set(values) == {None, 1, 2} and values.count(None) == 2
    lines = bridge.log().splitlines()
    assert len(lines) == len(set(lines)) and f"server: no values from {plc.url}" in bridge.log()


def test_a_silent_server_or_a_dead_subscription_is_a_gap(plc, bridge):
    plc.start({"Flow": 1.0})
    bridge.start("flow = s=Flow\n", "security = none\ntimeout = 1s")
    bridge.wait_for(flow=1)
    with plc.frozen():
        bridge.wait_for(flow=None)
    bridge.wait_for(flow=1)

    subscriptions = plc.server.aio_obj.iserver.subscription_service
    plc.server.tloop.post(subscriptions.delete_subscriptions(list(subscriptions.subscriptions)))
    plc.set("Flow", 2.0)
    bridge.wait_for(flow=2)
    assert "the subscription has fallen silent" in bridge.log()


def test_nodes_and_namespaces_may_come_and_go(plc, bridge):
    plc.start({"Flow": 1.0})
    nodes = "flow = s=Flow\nlate = s=Late\n[nodes urn:example:new]\nnew = s=New\n"
    bridge.start(nodes, "security = none\ntimeout = 1s")
    bridge.wait_for(flow=1, late=None, new=None)
    assert "plc.late: a gap, since its status is BadNodeIdUnknown" in bridge.log()
    assert "plc.new: a gap, since urn:example:new is not among http" in bridge.log()
    plc.add("Late", 2.0)
    bridge.wait_for(late=2)
    plc.server.get_node(ua.NodeId("Late", plc.index)).delete()
    bridge.wait_for(late=None)
    plc.add("Late", 3.0)
    bridge.wait_for(late=3)
    plc.add("New", 4.0, plc.server.register_namespace("urn:example:new"))
    bridge.wait_for(flow=1, late=3, new=4)


def test_it_outlives_the_daemon_and_then_writes_the_gaps_that_it_owes(plc, bridge):
    plc.start({"Flow": 1.0, "Level": 1.0})
    bridge.start("flow = s=Flow\nlevel = s=Level\n", "security = none\ntimeout = 1s")
    bridge.wait_for(flow=1, level=1)
    bridge.daemon.stop(signal.SIGKILL)
    plc.set("Flow", 2.0)
    plc.set("Level", 1.0, CODES.BadSensorFailure)
    bridge.wait_for_log("plc.level: a gap")
    bridge.wait_for_log("tanhd: cannot write to")
    bridge.daemon.start()
    bridge.wait_for(flow=2, level=None)
    bridge.wait_for_log("tanhd: takes samples again")
    assert bridge.log().count("Connection refused") == 1

    bridge.daemon.process.send_signal(signal.SIGSTOP)
    try:
        bridge.wait_for_log("tanhd: does not read from")
    finally:
        bridge.daemon.process.send_signal(signal.SIGCONT)
    plc.set("Flow", 3.0)
    bridge.wait_for(flow=3)


def test_the_sample_configuration_talks_only_to_the_pinned_server(plc, bridge, tmp_path):
    folder = bridge.daemon.folder
    for each in (folder, tmp_path / "server", tmp_path / "other"):
        each.mkdir(exist_ok=True)
        shell(code_blocks("opcua.md", "sh", "Security")[0], each)
    real, own = (each / "opcua-client.der" for each in (tmp_path / "server", folder))
    shutil.copy(tmp_path / "other/opcua-client.der", folder / "opcua-server.der")
    (folder / "opcua-password").write_text("se cret\r\n")
    logins = []

    class Users:
        def get_user(self, iserver, username=None, password=None, certificate=None):
            logins.append((username, password, certificate))
            return User(UserRole.User) if password == "se cret" else None

    def secure(server):
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        server.load_certificate(str(real))
        server.load_private_key(str(tmp_path / "server/opcua-client-key.pem"))
        server.aio_obj.iserver.set_user_manager(Users())

    plc.start({"Pump.Flow": 1.0}, secure)
    plc.server.nodes.objects.add_variable(ua.NodeId(1001, plc.index), "Speed", 1450)
    sample = (EXAMPLE / "opcua.conf").read_text().replace("opc.tcp://192.0.2.10:4840", plc.url)
    assert plc.url in sample
    sample = sample.replace(";user", "timeout = 2s\nuser").replace(";pass", "pass")
    bridge.config.write_text(sample)
    bridge.run()
    bridge.wait_for_log(f"fingerprint {hashlib.sha256(real.read_bytes()).hexdigest()}")
    assert bridge.wait_for(flow=None)["flow"] == [None] and not logins

    (folder / "opcua-server.der").write_text("-----BEGIN CERTIFICATE-----\n")
    bridge.wait_for_log("opcua-server.der is no certificate")
    shutil.copy(real, folder / "opcua-server.der")
    bridge.wait_for(flow=1, speed=1450)
    assert set(logins) == {("tanhd", "se cret", own.read_bytes())}

    plc.stop()
    plc.start({"Pump.Flow": 99.0})
    bridge.wait_for_log("it does not offer Basic256Sha256")
    assert 99 not in bridge.wait_for(flow=None)["flow"]


@pytest.mark.parametrize(
    "old, new, complaint",
    [
        ("security = none", "", "[bridge] needs security"),
        ("none", "none\nserver_certificate = a.der", "server_certificate, which is unknown or"),
        ("none", "Basic256Sha256\ncertificate = a\nprivate_key = b", "needs server_certificate"),
        ("none", "none\nevery = 5", "every is 5; expected a time such as"),
        ("opc.tcp://", "", "url must be like"),
        ("s=Flow", "ns=2;s=Flow", "without ns="),
        ("s=Flow", "s=Flow\nFLOW = i=1", "two nodes are called FLOW"),
        ("flow", "flow\\", "a last \\"),
        ("flow = s=Flow", "", "there is no node"),
    ],
)
def test_a_bad_configuration_is_refused_with_its_cause(tmp_path, old, new, complaint):
    good = f"[bridge]\nurl = {Plc().url}\nsocket = absent.sock\nsecurity = none\n[nodes {URI}]\n"
    good += "flow = s=Flow\n"
    (tmp_path / "opcua.conf").write_text(good.replace(old, new))
    result = subprocess.run(
        [*COMMAND, tmp_path / "opcua.conf"],
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
        check=False,
    )
    assert result.returncode == 2 and complaint in result.stderr, result.stderr
