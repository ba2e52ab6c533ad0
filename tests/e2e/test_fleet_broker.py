"""A fleet's exchange of models through Mosquitto."""

import base64
import json
import subprocess
import zlib
from pathlib import Path

import pytest
from brokers import make_certificate
from fleets import MODEL, box_messages, card_topic, fit_peer, machine_rows, offer, peers_of
from harness import example, measures_memory, plant_truth, run, slow, wait_until
from paho.mqtt import publish

FLEET_MODEL = MODEL + "fleet = on\n"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return fit_peer(tmp_path_factory.mktemp("peer"))


def box_config(broker, name, model=FLEET_MODEL, *keys):
    return f"name = {name}\n" + broker.config("fleet = pumps", *keys) + model


def start_box(start_daemon, broker, name, rows=0, env=None, **machine):
    daemon = start_daemon(box_config(broker, name), env)
    if rows:
        daemon.client.ok("write", samples=machine_rows(rows, **machine))
    return daemon


def wait_for_peers(daemon, names):
    wait_until(lambda: peers_of(daemon).keys() == set(names), f"the peers {names}")


def warnings_of(daemon):
    return " ".join(each["message"] for each in daemon.client.ok("status")["problems"])


def own_file(daemon):
    return base64.b64decode(daemon.client.ok("get_model", model="y")["data"])


@slow
def test_twenty_boxes_find_each_other_and_a_new_one_knows_its_job(start_daemon, broker):
    broker.start()
    names = [f"pump-{i}" for i in range(19)]
    boxes = [
        start_box(start_daemon, broker, name, 300, seed=i, gain=10 if i == 4 else 1)
        for i, name in enumerate(names)
    ]
    for name, box in zip(names, boxes):
        wait_for_peers(box, set(names) - {name})
    new = start_box(start_daemon, broker, "new")
    wait_for_peers(new, names)
    reply = new.client.ok("predict", model="y", inputs={"a": 1, "b": 0})
    assert reply["outputs"]["y"]["value"] == pytest.approx(plant_truth(1, 0), abs=0.2)
    assert "pump-4 is unlike the rest" in boxes[0].ctl("fleet").stdout
    assert "This machine is unlike the rest" in boxes[4].ctl("fleet").stdout

    broker.stop()
    broker.start()
    new.client.ok("write", samples=machine_rows(50))
    for name, box in zip(names, boxes):
        wait_for_peers(box, {*names, "new"} - {name})
    wait_until(lambda: len(broker.retained()) == 40, "a card and a file of each")
    assert warnings_of(boxes[0]).count("mqtt") == 0


def test_only_a_model_and_its_card_leave_a_box(start_daemon, broker):
    broker.start()
    box = start_box(start_daemon, broker, "Pump 1", 60)
    box.wait_for_version("y")
    broker.wait_for_retained(card_topic("Pump 1"), bool)
    retained = broker.retained(bytes)
    assert retained.keys() == {"pumps/y/file/Pump 1", card_topic("Pump 1")}
    assert retained["pumps/y/file/Pump 1"] == own_file(box)
    assert json.loads(retained[card_topic("Pump 1")])["crc32"] == zlib.crc32(own_file(box))

    box.restart()
    box.client.ok("train", model="y", force=True)
    checksum = str(zlib.crc32(own_file(box)))
    broker.wait_for_retained(card_topic("Pump 1"), lambda card: checksum in card)


def test_boxes_and_the_broker_come_and_go(start_daemon, broker):
    first = start_box(start_daemon, broker, "first", 60)
    first.wait_for_source("mqtt m", state="failed")
    broker.start()
    broker.wait_for_retained(card_topic("first"), bool)
    first.stop()
    second = start_box(start_daemon, broker, "second")
    wait_for_peers(second, ["first"])

    broker.stop()
    second.restart()
    assert second.client.ok("predict", model="y", inputs={"a": 0, "b": 0})["borrowed"]
    broker.start()
    first.start()
    first.client.ok("write", samples=machine_rows(60, first=60))
    first.client.ok("train", model="y", force=True)
    wait_until(lambda: peers_of(second)["first"]["rows"] == 120, "the newer file")

    first.configure(box_config(broker, "renamed"))
    first.client.ok("reload")
    wait_for_peers(second, ["renamed"])
    first.configure(box_config(broker, "renamed", MODEL))
    first.client.ok("reload")
    wait_for_peers(second, [])
    assert broker.retained() == {}
    assert "until a [model] has fleet = on" in warnings_of(first)


def test_leaving_the_fleet_ends_the_borrowing(start_daemon, broker, file):
    broker.start()
    broker.publish(*box_messages("other", file), retain=True)
    box = start_box(start_daemon, broker, "box")
    wait_for_peers(box, ["other"])
    box.configure(box_config(broker, "box", MODEL))
    box.client.ok("reload")
    wait_for_peers(box, [])


def wait_for_the_broker(box, broker, ignored=1):
    """Returns once the box has read what was published before, and the files that it asked for."""
    broker.publish(*box_messages(f"large{ignored}", bytes(10**6 + 1)), retain=True)
    box.wait_for_source("mqtt m", ignored=ignored)


def test_a_file_that_waits_is_not_taken_after_leaving(start_daemon, broker, file):
    broker.start()
    box = start_box(start_daemon, broker, "box")
    box.client.ok("write", values={"a": 0}, import_end=False)  # Files wait for an import.
    broker.publish(*box_messages("other", file), retain=True)
    wait_for_the_broker(box, broker)
    wait_for_the_broker(box, broker, 2)
    box.configure(box_config(broker, "box", MODEL))
    box.client.ok("reload")
    offer(box, "by hand", file)
    assert peers_of(box).keys() == {"by hand"}


def test_a_file_that_is_also_offered_by_hand_stays_after_leaving(start_daemon, broker, file):
    broker.start()
    broker.publish(*box_messages("other", file), retain=True)
    box = start_box(start_daemon, broker, "box")
    wait_for_peers(box, ["other"])
    offer(box, "other", file)
    box.configure(box_config(broker, "box", MODEL))
    box.restart()
    assert peers_of(box)["other"]["via"] == "offer"


@measures_memory
def test_a_peer_that_comes_and_goes_without_end_takes_no_memory(start_daemon, broker, file):
    broker.start("allow_anonymous true", "max_queued_messages 0")
    broker.publish(*box_messages("other", file), retain=True)
    box = start_box(start_daemon, broker, "box")
    wait_for_peers(box, ["other"])
    box.client.ok("write", values={"a": 0}, import_end=False)
    wait_for_the_broker(box, broker)
    before = box.figure("status", "VmRSS")
    topic, card = box_messages("other", file)[1]
    broker.publish(*[(topic, card), (topic, "")] * 5000)
    wait_for_the_broker(box, broker, 2)
    assert box.figure("status", "VmRSS") - before < 5000
    box.client.ok("write", values={}, import_end=True)
    wait_for_peers(box, [])


def test_a_box_listens_to_a_sample_of_a_large_fleet(start_daemon, broker, file):
    broker.start()
    names = [f"box-{i}" for i in range(600)]
    broker.publish(*(each for name in names for each in box_messages(name, file)), retain=True)
    box = start_box(start_daemon, broker, "new")
    wait_until(lambda: len(peers_of(box)) == 32, "all the peers that it keeps")
    own = card_topic("new")
    assert all(card_topic(peer)[:9] == own[:9] for peer in peers_of(box))
    assert box.figure("io", "rchar") < 100 * len(file) + 3 * 10**6
    assert box.source("mqtt m")["ignored"] == 0

    gone = sorted(peers_of(box))[:5]
    broker.publish(*((card_topic(name), "") for name in gone), retain=True)
    wait_until(lambda: len(peers_of(box).keys() - set(gone)) == 32, "others in their place")


def test_what_is_not_a_model_does_no_harm(start_daemon, broker, file):
    broker.start()
    box = start_daemon(box_config(broker, "box", FLEET_MODEL, "topics = #"))
    box.wait_for_source("mqtt m", state="connected")
    broker.publish(*box_messages("garbage", b"\xff" * 500), retain=True)
    wait_until(lambda: "cannot use the file of garbage" in warnings_of(box), "a warning")
    broker.publish(
        *box_messages("large", bytes(2 * 10**6)),
        (card_topic("no-card"), "[1"),
        ("pumps/y/0/0/0/0/0/0/misplaced", {"crc32": 1}),
        ("pumps/y/file/misplaced", file),
        ("pumps/y/file/", file),
        *box_messages("sound", file),
        retain=True,
    )
    wait_for_peers(box, ["sound"])
    box.wait_for_source("mqtt m", ignored=2, samples=0)
    assert "mqtt" not in warnings_of(box)


def test_two_boxes_of_one_name_say_so(start_daemon, broker):
    broker.start()
    first = start_box(start_daemon, broker, "ubuntu", 60, seed=1)
    broker.wait_for_retained(card_topic("ubuntu"), bool)
    second = start_box(start_daemon, broker, "ubuntu", 60, seed=2)
    clash = "another box of the fleet is named ubuntu"
    wait_until(lambda: clash in warnings_of(first) and clash in warnings_of(second), "both")

    second.configure(box_config(broker, "second"))
    second.client.ok("reload")
    wait_for_peers(second, ["ubuntu"])
    wait_until(lambda: clash not in warnings_of(first) + warnings_of(second), "the warnings' end")
    assert first.source("mqtt m")["published"] <= 10


def test_a_warning_of_size_ends_with_a_rollback(start_daemon, broker):
    broker.start()
    box = start_box(start_daemon, broker, "box", 60)
    broker.wait_for_retained(card_topic("box"), bool)
    large = FLEET_MODEL.replace("300", "1") + "layers = dense(400), dense(400), dense(1)\n"
    box.configure(box_config(broker, "box", large))
    box.client.ok("reload")
    wait_until(lambda: "choose smaller layers" in warnings_of(box), "a warning")
    box.client.ok("rollback", model="y")
    wait_until(lambda: "choose smaller layers" not in warnings_of(box), "the warning's end")


def test_the_example_lets_each_box_write_only_its_own(start_daemon, broker, clocks):
    folder = broker.folder
    make_certificate(folder, "broker", "localhost")
    (folder / "fleet-broker.acl").write_text(example("fleet-broker.acl"))
    (folder / "fleet-password").write_text("secret\n")
    (folder / "fleet.passwords").write_text("pump-12:secret\npump-13:secret\n")
    subprocess.run(["mosquitto_passwd", "-U", folder / "fleet.passwords"], check=True)
    settings = example("fleet-broker.conf").replace("/etc/mosquitto/certs", str(folder))
    settings = settings.replace("/etc/mosquitto", str(folder)).replace("listener 8883", "")
    broker.start(*settings.splitlines())

    def start(name, user, rows, env=None):
        config = example("fleet.ini").partition("[daemon]")[2].partition("[model")[0]
        config = config.replace("broker.example.com", f"localhost:{broker.port}")
        config = config.replace("fleet-ca.pem", "broker.pem").replace("/etc/tanhd", str(folder))
        config = config.replace("username = pump-12", f"username = {user}")
        daemon = start_daemon(
            config.replace("\nname = pump-12", f"\nname = {name}") + FLEET_MODEL, env
        )
        daemon.client.ok("write", samples=machine_rows(rows))
        return daemon

    honest = start("pump-12", "pump-12", 60)
    liar = start("pump-14", "pump-13", 70, clocks.env)
    wait_for_peers(liar, ["pump-12"])
    liar.wait_for_source("mqtt fleet", published=1)
    clocks.advance(31)
    wait_until(lambda: "has not kept pumps/y/file/pump-14" in warnings_of(liar), "a warning")
    assert peers_of(honest) == {} and "mqtt" not in warnings_of(honest)


def test_a_box_that_may_not_read_says_so_and_tries_again(start_daemon, broker, clocks):
    plugin = next(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"), None)
    if not plugin:
        pytest.skip("only Mosquitto's dynamic security plugin refuses a subscription aloud")
    control = "$CONTROL/dynamic-security/v1"
    rules = {
        "defaultACLAccess": {"publishClientReceive": True, "subscribe": False},
        "roles": [
            {
                "rolename": "r",
                "acls": [{"acltype": "publishClientSend", "topic": control, "allow": True}],
            }
        ],
        "groups": [{"groupname": "all", "roles": [{"rolename": "r"}]}],
        "anonymousGroup": "all",
    }
    (broker.folder / "rules.json").write_text(json.dumps(rules))
    broker.start("allow_anonymous true", f"plugin {plugin}", "plugin_opt_config_file rules.json")
    daemon = start_box(start_daemon, broker, "new", env=clocks.env)
    wait_until(lambda: "does not let this box read pumps/y/#" in warnings_of(daemon), "a warning")
    allow = {"command": "setDefaultACLAccess", "acls": [{"acltype": "subscribe", "allow": True}]}
    publish.single(control, json.dumps({"commands": [allow]}), 1, port=broker.port)

    def has_mended():
        clocks.advance(60)
        return "mqtt" not in warnings_of(daemon)

    wait_until(has_mended, "the warning to end")


@pytest.mark.parametrize(
    "config, cause",
    [
        ("[daemon]\nname = a/b", "without /, + or #"),
        ("[mqtt m]\nurl = mqtt://localhost\nfleet = pumps/#", "fleet must be the start of a topic"),
        ("[monitor m]\nchannels = a\nstep = 1s\nfleet = on", "fleet"),
    ],
)
def test_a_mistake_in_the_configuration_is_named(tmp_path, config, cause):
    (tmp_path / "tanhd.ini").write_text(config)
    assert cause in run("tanhd", "-c", tmp_path / "tanhd.ini", "--check", status=2).stderr
