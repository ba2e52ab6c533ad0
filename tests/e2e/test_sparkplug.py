"""Sparkplug B, with payloads that pysparkplug has made."""

import gzip
import itertools
import math
import zlib

import pysparkplug as sp
import pytest
from harness import DEADLINE_SECONDS, START, wait_until
from pysparkplug import DataType
from pysparkplug._protobuf import Payload  # For what its classes leave out.

NOW = START * 1000  # By the node's clock.


def metric(name, datatype, value, alias=None, at=None, **flags):
    return sp.Metric(at, name, datatype, value=value, alias=alias, **flags)


def session(number):
    return metric("bdSeq", DataType.INT64, number)


def message(topic, second, *metrics):
    """On spBv1.0/g/TOPIC. As on a real node, only births have the types."""
    kinds = {"NBIRTH": sp.NBirth, "DBIRTH": sp.DBirth, "NDATA": sp.NData, "DDATA": sp.DData}
    payload = kinds[topic.partition("/")[0]](NOW + 1000 * second, 0, metrics)
    return f"spBv1.0/g/{topic}", payload.encode()


def node_death(number):
    return "spBv1.0/g/NDEATH/n", sp.NDeath(NOW, session(number)).encode()


class Host:
    """A daemon that listens to the group g."""

    def __init__(self, start_daemon, broker, *keys):
        self.broker = broker
        self.marks = itertools.count()
        broker.start()
        self.daemon = start_daemon(broker.config("topics = spBv1.0/#", "format = sparkplug", *keys))
        self.wait_for_connection()

    def wait_for_connection(self):
        self.daemon.wait_for_source("mqtt m", state="connected")

    def send(self, *messages):
        """Gives the source's status once all have been read, which a last one shows."""
        mark = f"spBv1.0/end{next(self.marks)}"
        self.broker.publish(*messages, (mark, ""))
        wait_until(lambda: mark in str(self.daemon.source("mqtt m")["last_ignored"]), mark)
        return self.daemon.source("mqtt m")


@pytest.fixture
def host(start_daemon, broker):
    return Host(start_daemon, broker, "[channel *.Mode]", "categories = run, stop")


def test_data_by_alias_has_the_name_and_the_type_of_its_birth(host):
    values = {
        DataType.INT8: (-128, 127),
        DataType.INT16: (300, -300),
        DataType.INT32: (-1, -(2**31)),
        DataType.INT64: (5, -(2**40)),
        DataType.UINT8: (0, 255),
        DataType.UINT16: (1, 65535),
        DataType.UINT32: (1, 2**32 - 1),
        DataType.UINT64: (1, 2**63),
        DataType.FLOAT: (1.5, -2.25),
        DataType.DOUBLE: (0.1, 1e100),
        DataType.BOOLEAN: (True, False),
    }
    rebirth = metric("Node Control/Rebirth", DataType.BOOLEAN, False)
    source = host.send(
        message("NBIRTH/n", 0, session(0), rebirth, metric("Mode", DataType.STRING, "run", 1)),
        message("DBIRTH/n/d", 0, *(metric(t.name, t, v[0], t.value) for t, v in values.items())),
        message("DDATA/n/d", 1, *(metric(None, t, v[1], t.value) for t, v in values.items())),
        message("NDATA/n", 2, metric(None, DataType.STRING, "stop", 1, at=NOW + 1500)),
        ("spBv1.0/STATE/scada", {"online": True}),
        ("spBv1.0/g/DCMD/n/d", sp.DCmd(NOW, (metric("INT8", DataType.INT8, 9),)).encode()),
    )
    assert (source["rejects"], source["ignored"]) == (0, 1)
    expected = {f"g/n/d.{t.name}": list(v) for t, v in values.items()}
    assert host.daemon.values() == {**expected, "g/n.Mode": ["run", "stop"]}
    assert ("g/n.Mode", (NOW + 1500) * 10**6, "stop") in host.daemon.samples()


def test_a_death_is_a_gap_until_the_next_birth(host):
    def birth(device, second, value):
        """The value is dated by its last change, long ago."""
        return message(f"DBIRTH/n/{device}", second, metric("x", DataType.INT8, value, 1, NOW))

    host.send(
        message("NBIRTH/n", 0, session(4), metric("x", DataType.INT8, 1)),
        message("NBIRTH/n.2", 0, session(4), metric("x", DataType.INT8, 1)),
        birth("a", 0, 2),
        birth("b", 0, 3),
        ("spBv1.0/g/DDEATH/n/a", sp.DDeath(NOW + 5000, 3).encode()),
        node_death(3),
    )
    others = {"g/n.2.x": [1], "g/n/a.x": [2, None]}
    assert host.daemon.values() == {**others, "g/n.x": [1], "g/n/b.x": [3]}
    assert ("g/n/a.x", (START + 5) * 10**9, None) in host.daemon.samples()
    host.send(node_death(4))
    assert host.daemon.values() == {**others, "g/n.x": [1, None], "g/n/b.x": [3, None]}
    host.daemon.restart()
    host.wait_for_connection()
    host.send(birth("b", 3600, 4))
    assert host.daemon.values()["g/n/b.x"] == [3, None, 4]


def test_a_missed_birth_is_asked_for_and_nothing_is_guessed(host):
    data = message("DDATA/n/d", 1, metric(None, DataType.INT16, -2, 7))
    named = [metric("a", DataType.DOUBLE, 0.5), metric("b", DataType.INT16, -2)]
    with host.broker.listen() as heard:
        source = host.send(data)
        assert "alias 7" in source["last_reject"]["message"]
        source = host.send(message("DDATA/n/d", 1, *named))
        assert "65534 may be a negative number" in source["last_reject"]["message"]
        host.send(("spBv1.0/g/DDATA/last/d", data[1]))
        commands = []
        while (each := heard.get(timeout=DEADLINE_SECONDS)).topic != "spBv1.0/g/NCMD/last":
            commands += [each.payload] * (each.topic == "spBv1.0/g/NCMD/n")
    [asked] = sp.NCmd.decode(commands[0]).metrics
    assert (asked.name, asked.value) == ("Node Control/Rebirth", True)
    host.send(message("DBIRTH/n/d", 0, metric("b", DataType.INT16, 1, 7)), data)
    assert host.daemon.values() == {"g/n/d.a": [0.5], "g/n/d.b": [1, -2]}


def test_aliases_do_not_outlast_a_birth_or_the_connection(start_daemon, broker):
    host = Host(start_daemon, broker, "rebirth = off")

    def birth(name):
        return message("DBIRTH/n/d", 0, metric(name, DataType.INT8, 0, 1))

    def data(second):
        return message("DDATA/n/d", second, metric(None, DataType.INT8, second, 1))

    host.send(birth("a"), data(1), birth("b"), data(2), message("NBIRTH/n", 0), data(3))
    host.send(birth("c"), ("spBv1.0/g/DBIRTH/n/d", b"\x12\x7f"), data(4), birth("d"))
    broker.stop()
    host.daemon.wait_for_source("mqtt m", state="failed")
    broker.start()
    host.wait_for_connection()
    source = host.send(data(5))
    assert source["rejects"] == 4 and "set rebirth = on" in source["last_reject"]["message"]
    assert list(host.daemon.values().values()) == [[0, 1], [0, 2], [0], [0]]


def test_what_is_no_reading_is_a_gap_or_is_counted(host):
    payload = Payload(timestamp=NOW)
    for quality in (0, 192, 500):
        each = payload.metrics.add(name=f"q{quality}", datatype=DataType.DOUBLE, double_value=1)
        each.properties.keys.append("Quality")
        each.properties.values.add(type=DataType.INT32, int_value=quality)
    source = host.send(
        ("spBv1.0/g/NBIRTH/n", payload.SerializeToString()),
        message(
            "DBIRTH/n/d",
            0,
            metric("null", DataType.FLOAT, None),
            metric("nan", DataType.FLOAT, math.nan),
            metric("NaN", DataType.FLOAT, 1),
            metric("old", DataType.INT8, 1, at=1000, is_historical=True),
            metric("brief", DataType.INT8, 1, is_transient=True),
            metric("text", DataType.STRING, "version two"),
            metric("blob", DataType.BYTES, b"\1\2"),
        ),
    )
    assert (source["rejects"], source["ignored"]) == (2, 4)
    gaps = {name: [None] for name in ("g/n.q0", "g/n.q500", "g/n/d.null", "g/n/d.nan")}
    assert host.daemon.values() == {**gaps, "g/n.q192": [1]}


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_templates_and_arrays_give_a_channel_for_each_part(host, compress):
    arrays = [
        metric("i", DataType.INT16_ARRAY, (-5, 6)),
        metric("f", DataType.FLOAT_ARRAY, (0.5,)),
        metric("b", DataType.BOOLEAN_ARRAY, (False, True)),
    ]
    birth = Payload.FromString(message("NBIRTH/n", 0, *arrays)[1])
    data = Payload(timestamp=NOW + 1000)
    for name in ("Motor", "m1"):
        template = birth.metrics.add(name=name, datatype=DataType.TEMPLATE).template_value
        template.is_definition = name == "Motor"
        template.metrics.add(name="trim", datatype=DataType.INT8, int_value=1)
    # Some nodes extend the sign to all 32 bits.
    data.metrics.add(name="m1").template_value.metrics.add(name="trim", int_value=2**32 - 3)
    packed = Payload(uuid="SPBV1.0_COMPRESSED", body=compress(birth.SerializeToString()))
    host.send(
        ("spBv1.0/g/NBIRTH/n", packed.SerializeToString()),
        ("spBv1.0/g/NDATA/n", data.SerializeToString()),
        message("NDATA/n", 2, metric("f", DataType.FLOAT_ARRAY, None)),
    )
    assert host.daemon.values() == {
        "g/n.i.0": [-5],
        "g/n.i.1": [6],
        "g/n.f.0": [0.5, None],
        "g/n.b.0": [0],
        "g/n.b.1": [1],
        "g/n.m1.trim": [1, -3],
    }
