"""tanhd.Client against a real daemon."""

import inspect
import math
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta, timezone

import pytest
from harness import DEADLINE_SECONDS, HOUR, QUICK_MODEL, ROOT, START, plant_rows, plant_truth
from pumps import PUMP, at, raise_an_alarm, wait_for_alarms, write

import tanhd
from tanhd import replies

BEGINNING = datetime.fromtimestamp(START, timezone.utc)


@pytest.fixture
def client(daemon):
    with daemon.python() as client:
        yield client


def check_typed(value):
    """Reads every attribute, at every depth. Each field that the daemon sent must have one."""
    if isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            check_typed(item)
    elif isinstance(value, replies.Reply) and type(value) is not replies.Reply:
        fields = dict(inspect.getmembers(type(value), lambda x: isinstance(x, replies.Field)))
        assert value.raw.keys() - {"ok"} <= {field.key for field in fields.values()}, type(value)
        for name in fields:
            assert getattr(value, name) != "None", name
            check_typed(getattr(value, name))
    return value


def test_there_is_a_method_for_each_operation_and_an_exception_for_each_code():
    table = (ROOT / "daemon/ops/operations.c").read_text()
    operations = re.findall(r"&(\w+)_operation\b", table)
    assert len(operations) > 20
    assert [name for name in operations if not hasattr(tanhd.Client, name)] == []

    source = (ROOT / "core/base/error.c").read_text()
    codes = set(re.findall(r'\[ERROR_(?!NONE)\w+\] = "(\w+)"', source))
    exported = [getattr(tanhd, kind.__name__) for kind in tanhd.DaemonError.__subclasses__()]
    assert {kind.code for kind in exported} == codes


def test_a_models_life(daemon, client, tmp_path):
    with pytest.raises(tanhd.NotTrained, match="waiting for"):
        client.predict("y")
    with pytest.raises(tanhd.UnknownModel, match="configured: y"):
        client.predict("z")
    with pytest.raises(tanhd.TrainingError):
        client.train("y")
    assert client.pause() == ["y"]
    assert client.write_samples((row["time"], row["values"]) for row in plant_rows(200)) == 600
    assert check_typed(client.train("y")).promoted
    with pytest.raises(tanhd.MissingInput) as refusal:
        client.predict("y")
    assert pickle.loads(pickle.dumps(refusal.value)).code == "missing_input"

    assert client.write({"a": 1, "b": 0.5}) == 2
    prediction = check_typed(client.predict("y", features=True))
    output = prediction.outputs["y"]
    assert output.low < output.value == pytest.approx(plant_truth(1, 0.5), abs=0.3)
    assert prediction.features == {"a": 1, "b": 0.5} and prediction.version == 1
    assert client.predict("y", {"a": 50}).out_of_range == ["a"]
    assert client.predict("y", at=BEGINNING).time == BEGINNING
    rows = check_typed(client.predict_rows("y", [(1, 0.5), (50, 0)], version=1))
    assert rows.rows[0]["y"].value == pytest.approx(output.value - output.correction)
    assert rows.out_of_range == [[], ["a"]]

    file = check_typed(client.get_model("y")).data
    (tmp_path / "y.safetensors").write_bytes(file)
    assert check_typed(client.adopt("y", file)).version == 2
    assert client.adopt("y", tmp_path / "y.safetensors", force=True).version == 3
    assert client.rollback("y", 1) == 1
    status = check_typed(client.status())
    assert status.models["y"].pinned and status.samples == 602
    assert client.resume("y") == ["y"]
    causes = [each.cause for each in check_typed(client.history("y"))]
    assert causes[-4:] == ["asked", "adopt", "adopt", "rollback"]

    assert client.reload() == []
    daemon.configure("[model y]\n")
    with pytest.raises(tanhd.BadConfig, match="tanhd.ini:5"):
        client.reload()
    assert isinstance(check_typed(client.status()).reload_error, tanhd.BadConfig)


def test_peers(trained):
    with trained.python() as client:
        assert check_typed(client.offer("y", "twin", client.get_model("y").data)).peers == 1
        assert check_typed(client.predict("y", inputs={"a": 0, "b": 0})).borrowed.peers == ["twin"]
        assert check_typed(client.status()).models["y"].peers[0].share == 0.5
        assert client.withdraw("y", "twin").peers == 0


def test_classes_curves_and_conditions(start_daemon):
    quick = "step = 1h\nsteps = 50\nmembers = 2\n"
    daemon = start_daemon(
        f"[channel sign]\ncategories = low, high\n[model sign]\ninputs = a\ntarget = sign\n{quick}"
        f"[model curve]\ninputs = a\ntarget = y\nhorizon = 1h-3h\nwhen = b >= 0\n{quick}"
    )
    with daemon.python() as client:
        client.write_samples(
            (row["time"], {**row["values"], "sign": "high" if row["values"]["a"] > 0 else "low"})
            for row in plant_rows(100)
        )
        for model in ("sign", "curve"):
            check_typed(client.train(model))
        sign = check_typed(client.predict("sign", {"a": 1.5})).outputs["sign"]
        assert sign.value == "high" and sign.probabilities["high"] > 0.5 and sign.low is None
        curve = check_typed(client.predict("curve", at=START + 9 * HOUR)).curve
        assert [point.target_time.hour for point in curve] == [10, 11, 12]
        assert len(check_typed(client.predict_rows("curve", [[1]])).curve[0]) == 3
        with pytest.raises(tanhd.Idle):
            client.predict("curve", {"a": 1, "b": -1})
        assert check_typed(client.channels("sign")).channels[0].categories == ["low", "high"]
        check_typed(client.status())


def test_waveforms(start_daemon):
    daemon = start_daemon("[waveform ax]\nrate = 100\nblock = 1s\nfeatures = rms, peak\n")
    square = [0.5, -0.5] * 100
    with daemon.python() as client:
        assert check_typed(client.waveforms())[0].channels == ["ax.rms", "ax.peak"]
        assert client.write_waveforms({"ax": square}, BEGINNING, rate=100) == 4
        capture = check_typed(client.capture("ax"))
        assert capture.time == BEGINNING and list(capture.samples) == square
        client.write_waveforms({"ax": [math.nan, *square[1:100]]}, START + 2.3, continues=True)
        assert client.read("ax.rms").values == [0.5, 0.5, None]
        with pytest.raises(TypeError, match="not bytes"):
            client.write_waveforms({"ax": bytes(200)})
        check_typed(client.status())


def test_marks_and_alarms(start_daemon):
    daemon = start_daemon(PUMP)
    raise_an_alarm(daemon)
    with daemon.python() as client:
        [alarm] = check_typed(client.alarms("pump", open=True))
        assert alarm.end is None and alarm.channels[0].name == "pressure"
        assert client.ack(alarm.alarm, "filter").note == "filter"
        assert client.alarms(end=alarm.start - timedelta(hours=1)) == []
        assert check_typed(client.predict("pump", at=alarm.start)).state == "alarm"
        assert check_typed(client.status()).alarms[0].acknowledged
        assert check_typed(client.rebaseline("pump", alarm.start)).start == alarm.start

        mark = check_typed(client.mark("bad_data", BEGINNING, channel="flow", note="é"))
        assert (mark.start, mark.end, mark.note) == (BEGINNING, None, "é")
        ended = client.end_mark(mark.mark, date(2001, 1, 2))
        assert ended.end == BEGINNING + timedelta(days=1)
        assert [each.end for each in client.marks()] == [ended.end] and not client.marks("-1h")
        assert client.unmark(mark.mark) == ended and not client.marks()


def test_times_and_values_come_back_exactly(client):
    client.write({"v": 0.1 + 0.2}, "2001-01-01T00:00:00.000000001Z")
    client.write({"v": math.nan}, "2001-01-01T00:00:00.000000002Z")
    client.write({"v": "naïve"}, datetime(2001, 1, 1, 3, tzinfo=timezone(timedelta(hours=2))))
    with pytest.warns(tanhd.TanhdWarning, match="taken as UTC"):
        client.write({"v": True}, datetime(2001, 1, 1, 2))
    page = check_typed(client.read("v"))
    assert page.values == [0.1 + 0.2, None, "naïve", 1]
    assert [time.ns - START * 10**9 for time in page.times] == [1, 2, 3600e9, 7200e9]

    second = pickle.loads(pickle.dumps(client.read("v", limit=1))).next
    second = pickle.loads(pickle.dumps(second))
    assert client.erase("v", second, second) == 1
    assert client.read("v").values == [0.1 + 0.2, "naïve", 1]
    assert check_typed(client.channels()).channels[0].count == 3


@pytest.mark.parametrize("value", [math.inf, 2**53 + 1, 1j, BEGINNING, [1], b"1"])
def test_a_value_that_no_sample_can_hold_is_refused_by_name(client, value):
    with pytest.raises((TypeError, ValueError), match='"flow"'):
        client.write({"a": 1, "flow": value})
    assert client.status().samples == 0


def test_a_request_past_the_limit_leaves_the_client_working(client):
    with pytest.raises(tanhd.TooLarge):
        client.call("status", model="x" * (5 << 20))
    assert client.status().samples == 0


def test_fields_events_and_codes_of_a_later_release_do_no_harm(daemon_folder):
    lines = [
        b'{"ok":true,"version":2,"outputs":{"y":{"value":3,"new":4}},"novel":5}\n',
        b'{"ok":false,"error":{"code":"unheard_of","message":"why"}}\n',
        b'{"ok":true}\n{"event":"strange","x":1}\n',
    ]
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(daemon_folder / "later.sock"))
        server.listen()

        def answer():
            with server.accept()[0] as peer, peer.makefile("rb") as requests:
                for line in lines:
                    requests.readline()
                    peer.sendall(line)

        threading.Thread(target=answer, daemon=True).start()
        with tanhd.Client(daemon_folder / "later.sock") as client:
            prediction = client.predict("y")
            assert (prediction["novel"], prediction.outputs["y"].raw["new"]) == (5, 4)
            with pytest.raises(tanhd.DaemonError, match="why") as refusal:
                client.status()
            assert refusal.value.code == "unheard_of"
            assert next(client.subscribe())["x"] == 1


def test_a_late_reply_is_not_taken_for_the_next(daemon):
    with daemon.python(timeout=0.05) as client:
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(tanhd.Timeout, match="answer status"):
                client.call("status", id="first")
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        client.timeout = DEADLINE_SECONDS
        assert client.call("status", id="second")["id"] == "second"


def test_a_call_waits_for_a_daemon_that_restarts(daemon, client):
    daemon.restart(signal.SIGKILL)
    assert client.write({"a": 1}) == 1
    daemon.stop()
    with pytest.raises(tanhd.Unreachable, match="start tanhd"):
        daemon.python()
    with ThreadPoolExecutor() as pool:
        status = pool.submit(client.status)
        daemon.start()
        assert status.result().samples == 1
    daemon.stop()
    client.timeout = 0.05
    with pytest.raises(tanhd.Unreachable, match=str(daemon.socket)):
        client.status()


def test_a_request_that_may_have_been_carried_out_is_not_sent_again(daemon_folder):
    with socket.socket(socket.AF_UNIX) as server, ThreadPoolExecutor() as pool:
        server.bind(str(daemon_folder / "dying.sock"))
        server.listen()
        with tanhd.Client(daemon_folder / "dying.sock") as client:
            marking = pool.submit(client.mark, "fault", "now")
            with server.accept()[0] as peer:
                assert b"fault" in peer.recv(1000)
            assert isinstance(marking.exception(), tanhd.ConnectionLost)


def test_threads_and_forked_children_get_their_own_replies(client):
    def ask(first):
        return all(client.call("status", id=i)["id"] == i for i in range(first, first + 100))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(ask, range(0, 800, 100)))
    child = os.fork()
    if child == 0:
        try:
            os._exit(0 if ask(1000) else 1)
        finally:
            os._exit(2)
    assert ask(2000) and os.waitpid(child, 0)[1] == 0


def test_a_subscription_reconnects_and_ends_when_it_is_closed(trained, caplog):
    reconnected = threading.Event()
    with trained.python() as client, ThreadPoolExecutor() as pool:
        events = client.subscribe("model", "round", model="y", on_reconnect=reconnected.set)
        assert check_typed(next(events)).data == client.get_model("y").data
        with pytest.raises(tanhd.Timeout):
            events.get(timeout=0.01)
        trained.stop(signal.SIGKILL)
        with pytest.raises(tanhd.Timeout, match="start tanhd"):
            events.get(timeout=0.01)
        assert "reconnecting" in caplog.text
        trained.start()
        assert next(events).version == 1 and events.reconnects == 1 and reconnected.is_set()

        client.train("y", force=True)
        pair = check_typed([next(events), next(events)])
        assert {type(event) for event in pair} == {replies.ModelEvent, replies.RoundEvent}
        rest = pool.submit(list, events)
        client.close()
        assert rest.result(DEADLINE_SECONDS) == []
        with pytest.raises(ValueError, match="closed"):
            client.status()


def test_a_signal_handler_may_close_a_subscription(client):
    events = client.subscribe("drift", timeout=DEADLINE_SECONDS)
    usual = signal.signal(signal.SIGALRM, lambda *_: events.close())
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        assert list(events) == []
    finally:
        signal.signal(signal.SIGALRM, usual)


def test_alarms_of_the_time_between_two_connections_are_delivered_once(start_daemon):
    daemon = start_daemon(PUMP)
    raise_an_alarm(daemon)
    with daemon.python() as client:
        events = client.subscribe("alarm", timeout=DEADLINE_SECONDS)
        daemon.restart()
        write(daemon, 420, 480)
        write(daemon, 480, 490, flow=5)
        write(daemon, 490, 560)
        wait_for_alarms(daemon, 2, is_open=False)
        missed = check_typed([next(events) for _ in range(3)])
        assert [(e.alarm, e.end is None) for e in missed] == [(1, False), (2, True), (2, False)]
        write(daemon, 560, 570, current=5)
        event = next(events)
        assert event.alarm == 3 and event.start.timestamp() >= at(560)


def test_predictions_drift_and_anomalies_come_as_typed_events(trained):
    with trained.python() as client:
        client.pause()
        events = client.subscribe(["anomaly", "drift"], timeout=DEADLINE_SECONDS)
        rows = plant_rows(60, first=200)
        client.write_samples((r["time"], {**r["values"], "y": r["values"]["y"] + 3}) for r in rows)
        anomaly = check_typed(next(events))
        assert anomaly.actual > anomaly.high
        drift = check_typed(next(event for event in events if event.event == "drift"))
        assert drift.error > drift.expected
        with pytest.raises(tanhd.BadRequest, match="events"):
            client.subscribe("alarms")


def test_a_step_without_a_prediction_is_an_event_with_its_error(start_daemon):
    daemon = start_daemon(QUICK_MODEL.replace("1h", "50ms"))
    with daemon.python() as client:
        client.write_samples((START + i / 20, r["values"]) for i, r in enumerate(plant_rows(50)))
        client.train("y")
        event = check_typed(next(client.subscribe("prediction", timeout=DEADLINE_SECONDS)))
        assert isinstance(event.error, tanhd.MissingInput) and event.outputs == {}


def test_the_client_needs_only_python_and_says_what_the_rest_lacks(daemon):
    program = """
import tanhd
with tanhd.Client() as daemon:
    print(daemon.write({"a": 1}))
    try:
        daemon.read_frame()
    except tanhd.NotInstalled as error:
        print(error)
"""
    env = {"PYTHONPATH": str(ROOT / "python"), "TANHD_SOCKET": str(daemon.socket)}
    printed = subprocess.check_output([sys.executable, "-S", "-c", program], env=env, text=True)
    assert printed == "1\nread_frame() needs pandas; run: pip install pandas\n"
