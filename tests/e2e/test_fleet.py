"""Borrowing the models of like machines, through `offer` and `withdraw`."""

import base64
import contextlib
import json
import math
import resource
import signal
import sqlite3
import statistics
import struct
import subprocess
import sys
import zlib

import pytest
from fleets import MODEL, edit_note, fit_peer, machine_rows, offer, peers_of
from harness import BIN, HOUR, ROOT, START, data_file, plant_truth, plant_values, slow, wait_until
from pumps import PUMP
from web import Site, words


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Three sound peers, and one whose labels are ten times too large."""
    folder = tmp_path_factory.mktemp("peers")
    sound = {f"like{seed}": fit_peer(folder, seed=seed, offset=seed / 50) for seed in (1, 2, 3)}
    return {**sound, "broken": fit_peer(folder, gain=10)}


@pytest.fixture
def newcomer(start_daemon, files):
    daemon = start_daemon(MODEL)
    daemon.client.ok("pause")
    for count, (peer, file) in enumerate(files.items(), 1):
        assert offer(daemon, peer, file) == {"ok": True, "model": "y", "peer": peer, "peers": count}
    return daemon


def predict(daemon, a=0.5, b=0.5, **fields):
    return daemon.client.ok("predict", model="y", inputs={"a": a, "b": b}, **fields)


def follow(daemon, rows):
    """Predicts each row before it is told the label. Returns the replies and their mean error."""
    replies, errors = [], []
    for row in rows:
        inputs = {name: value for name, value in row["values"].items() if name != "y"}
        daemon.client.ok("write", time=row["time"], values=inputs)
        replies.append(daemon.client.ok("predict", model="y", at=row["time"]))
        errors.append(abs(replies[-1]["outputs"]["y"]["value"] - row["values"]["y"]))
        daemon.client.ok("write", time=row["time"], values={"y": row["values"]["y"]})
    return replies, statistics.mean(errors)


def share_of(reply):
    return reply.get("borrowed", {"share": 0})["share"]


def wait_for_ranking(daemon, rows):
    daemon.wait_for_model("y", lambda model: model["fleet"]["rows"] >= rows, "the ranking")


def test_a_box_with_no_rows_predicts_and_says_that_it_borrows(newcomer, files):
    reply = predict(newcomer)
    output = reply["outputs"]["y"]
    assert output["low"] < plant_truth(0.5, 0.5) < output["high"] < output["low"] + 2
    assert (reply["version"], reply["borrowed"]) == (0, {"share": 1, "peers": sorted(files)})
    assert reply["out_of_range"] == [] and predict(newcomer, a=50)["out_of_range"] == ["a"]
    assert "borrowed from 4 peers" in newcomer.ctl("predict", "y", "a=0", "b=0").stdout

    assert "a (" in newcomer.client.refused("missing_input", "predict", model="y")
    newcomer.client.ok("write", values={"a": 0.5, "b": 0.5})
    status = newcomer.client.ok("status")
    assert status["summary"] == "Working, with warnings: the model can predict now."
    assert "its model is borrowed from its peers" in status["problems"][0]["message"]
    assert "y: no version yet, so its model is borrowed" in newcomer.ctl("status").stdout


def test_what_is_borrowed_is_not_handed_on(newcomer):
    newcomer.client.refused("not_trained", "get_model", model="y")
    newcomer.client.refused("not_trained", "predict", model="y", rows=[[0, 0]])
    newcomer.client.ok("write", samples=machine_rows(40))
    wait_for_ranking(newcomer, 40)
    newcomer.client.ok("train", model="y")
    file = newcomer.client.ok("get_model", model="y")["data"]
    by_rows = newcomer.client.ok("predict", model="y", rows=[[0.5, 0.5]])
    assert "borrowed" not in by_rows and share_of(predict(newcomer)) > 0

    for peer in peers_of(newcomer):
        newcomer.client.ok("withdraw", model="y", peer=peer)
    assert newcomer.client.ok("get_model", model="y")["data"] == file
    alone = predict(newcomer)
    assert "borrowed" not in alone and newcomer.model("y")["peers"] == []
    output = alone["outputs"]["y"]
    assert output["value"] - output["correction"] == pytest.approx(by_rows["rows"][0]["y"]["value"])


def test_subscribers_the_page_and_the_metrics_get_borrowed_predictions(
    start_daemon, files, tmp_path
):
    config = MODEL.replace("step = 1h", "step = 100ms") + "[channel a]\nhold = 1h\n"
    config += "[channel b]\nhold = 1h\n"
    rows = [{**row, "time": START + i / 10} for i, row in enumerate(machine_rows(400))]
    web = Site(start_daemon, config)
    daemon = web.daemon
    listener = daemon.connect()
    listener.ok("subscribe", events=["prediction"])
    daemon.client.ok("write", values={"a": 0.5, "b": 0.5})
    assert offer(daemon, "<b>one</b>", fit_peer(tmp_path, config, rows))["ok"]
    event = wait_until(lambda: (each := listener.receive()).get("outputs") and each, "an event")
    assert event["borrowed"]["peers"] == ["<b>one</b>"]
    page = web.get("/")
    assert "its model is borrowed" in page and "<b>one</b>" in words(page) and "<b>one" not in page
    assert 'tanhd_model_borrowed_ratio{model="y"} 1\n' in web.get("/metrics")


def test_the_page_shows_the_known_inputs_of_a_borrowed_forecast(start_daemon, tmp_path):
    config = MODEL.replace("a, b", "a") + "horizon = 1h\nknown = b\n"
    web = Site(start_daemon, config)
    assert offer(web.daemon, "other", fit_peer(tmp_path, config))["ok"]
    assert "b has no samples" in words(web.get("/"))


@pytest.mark.parametrize(
    "config",
    [
        MODEL + "horizon = 1h-3h\nfeatures = auto\n",
        MODEL + "when = a > -5\nlags = 0-3\n",
        MODEL.replace("a, b", "a").replace("target = y", "target = y, b"),
    ],
    ids=["curve", "condition", "two targets"],
)
def test_every_view_shows_each_kind_of_borrowed_model(start_daemon, tmp_path, config):
    web = Site(start_daemon, config)
    web.daemon.client.ok("pause")
    assert offer(web.daemon, "other", fit_peer(tmp_path, config))["ok"]
    for rows in (0, 40):
        web.daemon.client.ok("write", samples=machine_rows(rows))
        assert "borrowed" in words(web.get("/")) and "borrowed" in words(web.get("/?model=y"))
        assert "tanhd_model_borrowed_ratio" in web.get("/metrics")
        assert "borrowed" in web.daemon.ctl("status").stdout
        assert "other" in web.daemon.ctl("fleet").stdout


def test_a_file_that_repeats_an_input_is_refused_at_once(start_daemon, files):
    repeated = edit_note(files["like1"], "rows", lambda spec: spec["inputs"].extend(spec["inputs"]))
    assert "repeats one of its inputs" in str(offer(start_daemon(MODEL), "other", repeated))


def test_labels_pick_the_best_peers_and_correct_them(newcomer):
    newcomer.client.ok("write", samples=machine_rows(100, offset=1))
    wait_for_ranking(newcomer, 100)
    peers = peers_of(newcomer)
    assert peers["broken"]["share"] == 0 and peers["broken"]["error"] > 80
    assert peers["like1"]["share"] == pytest.approx(1 / 3)
    assert peers["like1"]["error"] == pytest.approx(1, abs=0.15)
    reply = predict(newcomer, at=START + 100 * HOUR)
    assert reply["borrowed"]["peers"] == ["like1", "like2", "like3"]
    assert reply["outputs"]["y"]["value"] == pytest.approx(plant_truth(0.5, 0.5) + 1, abs=0.25)


def test_a_young_model_errs_less_with_peers(newcomer, start_daemon):
    alone = start_daemon(MODEL)
    alone.client.ok("pause")
    narrow = [row for row in machine_rows(200, seed=9) if row["values"]["a"] < 0][:40]
    for daemon in (newcomer, alone):
        daemon.client.ok("write", samples=narrow)
        daemon.client.ok("train", model="y")
    wait_for_ranking(newcomer, 40)
    later = machine_rows(80, first=200, seed=9)
    replies, error = follow(newcomer, later)
    assert error < follow(alone, later)[1] / 2
    assert share_of(replies[-1]) > 0.8
    assert newcomer.model("y")["live"]["y"]["error"] == pytest.approx(error, rel=0.3)

    newcomer.client.ok("train", model="y", force=True)
    assert share_of(predict(newcomer)) > 0.6, "the evidence outlasts a round"


@pytest.mark.parametrize("rows", [200, 1500])
def test_peers_never_displace_a_better_model(newcomer, start_daemon, rows):
    alone = start_daemon(MODEL)
    alone.client.ok("pause")
    for daemon in (newcomer, alone):
        daemon.client.ok("write", samples=machine_rows(rows, gain=1.5))
        daemon.client.ok("train", model="y")
    wait_for_ranking(newcomer, 200)
    later = machine_rows(60, first=rows, gain=1.5)
    replies, error = follow(newcomer, later)
    assert max(map(share_of, replies)) < 0.01
    assert error == pytest.approx(follow(alone, later)[1], rel=0.02)


def test_a_peer_that_turns_bad_loses_its_share_at_once(start_daemon, files):
    daemon = start_daemon(MODEL.replace("steps = 300", "steps = 2"))
    daemon.client.ok("write", samples=machine_rows(40))
    daemon.wait_for_version("y")
    offer(daemon, "other", files["like1"])
    assert share_of(follow(daemon, machine_rows(40, first=40))[0][-1]) > 0.7
    offer(daemon, "other", files["broken"])
    assert share_of(predict(daemon)) == 0


def test_peers_and_shares_outlast_a_power_cut(newcomer):
    before = predict(newcomer)["outputs"]
    newcomer.client.ok("withdraw", model="y", peer="LIKE3")
    assert predict(newcomer)["outputs"] != before
    before = predict(newcomer)["outputs"]
    newcomer.restart(signal.SIGKILL)
    assert predict(newcomer)["outputs"] == before
    assert peers_of(newcomer).keys() == {"like1", "like2", "broken"}

    newcomer.client.ok("write", samples=machine_rows(31))
    newcomer.client.ok("train", model="y")
    wait_for_ranking(newcomer, 31)
    follow(newcomer, machine_rows(50, first=31))
    share = share_of(predict(newcomer))
    newcomer.restart(signal.SIGKILL)
    assert share != 0.5
    wait_until(lambda: math.isclose(share_of(predict(newcomer)), share, abs_tol=0.02), "the share")


def test_peers_outlast_a_damaged_database(newcomer, files):
    newcomer.stop()
    with contextlib.closing(sqlite3.connect(newcomer.database)) as db:
        (size,) = db.execute("PRAGMA page_size").fetchone()
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'channel'").fetchone()
    with newcomer.database.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"junk" * (size // 4))
    newcomer.start()
    wait_until(lambda: "damaged" in newcomer.store(), "the damage to be found")
    assert predict(newcomer)["borrowed"]["peers"] == sorted(files)


@pytest.mark.parametrize(
    "keys", ["features = auto", "lags = 0, 1, 5", "layers = dense(8, relu), dense(1)"]
)
def test_a_peer_may_have_other_features(start_daemon, tmp_path, keys):
    daemon = start_daemon(MODEL.replace("a, b", "b, c, a") + "min_rows = 1000\n")
    assert offer(daemon, "other", fit_peer(tmp_path, MODEL + keys))["ok"]
    rows = machine_rows(30)
    for row in rows:
        row["values"]["c"] = 1
    daemon.client.ok("write", samples=rows)
    wait_for_ranking(daemon, 30)
    assert peers_of(daemon)["other"]["error"] < 0.6
    reply = daemon.client.ok("predict", model="y", at=rows[-1]["time"], inputs={"c": 2})
    assert reply["outputs"]["y"]["value"] == pytest.approx(rows[-1]["values"]["y"], abs=0.7)


def test_a_peer_that_lacks_history_is_left_out(start_daemon, files, tmp_path):
    daemon = start_daemon(MODEL)
    offer(daemon, "lagged", fit_peer(tmp_path, MODEL + "lags = 0, 5"))
    daemon.client.ok("write", values={"a": 0.5, "b": 0.5})
    assert "more history" in daemon.client.refused("missing_input", "predict", model="y")
    offer(daemon, "plain", files["like1"])
    assert daemon.client.ok("predict", model="y")["borrowed"]["peers"] == ["plain"]


def test_peers_that_lack_history_for_most_labels_still_predict(start_daemon, tmp_path):
    daemon = start_daemon(MODEL)
    daemon.client.ok("pause")
    offer(daemon, "lagged", fit_peer(tmp_path, MODEL + "lags = 0, 12"))
    rows = machine_rows(16)
    daemon.client.ok("write", samples=rows)
    wait_for_ranking(daemon, 16)
    reply = daemon.client.ok("predict", model="y", at=rows[-1]["time"])
    assert reply["borrowed"] == {"share": 1, "peers": ["lagged"]}
    assert reply["outputs"]["y"]["value"] == pytest.approx(rows[-1]["values"]["y"], abs=1)


def test_channels_mean_what_this_box_says(start_daemon, files):
    daemon = start_daemon(MODEL + "[channel a]\nfrom = plc.a\nscale = 0.01\n")
    hostile = edit_note(files["like1"], "rows", lambda spec: spec.update(zone="../../dev/zero"))
    hostile = edit_note(hostile, "rows", lambda spec: spec["inputs"][1].update({"from": ["y"]}))
    assert offer(daemon, "other", hostile)["ok"]
    daemon.client.ok("write", values={"plc.a": 50, "b": 0.5, "y": 1000})
    value = daemon.client.ok("predict", model="y")["outputs"]["y"]["value"]
    assert value == pytest.approx(plant_truth(0.5, 0.5), abs=0.3)


def test_classes_and_curves_are_borrowed_too(start_daemon, tmp_path):
    classes = MODEL + "[channel y]\ncategories = low, high\n"
    rows = machine_rows(400)
    for row in rows:
        row["values"]["y"] = "high" if row["values"]["y"] > 11 else "low"
    daemon = start_daemon(classes)
    for seed in (1, 2, 3):
        offer(daemon, f"peer{seed}", fit_peer(tmp_path, classes, rows, seed=seed))
    assert predict(daemon, a=1.5)["outputs"]["y"]["value"] == "high"
    daemon.client.ok("write", samples=rows[:30])
    daemon.wait_for_version("y")
    wait_for_ranking(daemon, 30)
    daemon.client.ok("write", samples=rows[30:60])
    reply = predict(daemon, a=-1.5)
    assert reply["outputs"]["y"]["value"] == "low" and share_of(reply) > 0
    assert sum(reply["outputs"]["y"]["probabilities"].values()) == pytest.approx(1)

    curve = MODEL + "horizon = 1h-3h\n"
    daemon = start_daemon(curve)
    offer(daemon, "other", fit_peer(tmp_path, curve))
    points = predict(daemon, a=plant_values(7)["a"], b=plant_values(7)["b"])["curve"]
    truth = [plant_values(7 + ahead)["y"] for ahead in (1, 2, 3)]
    assert [each["outputs"]["y"]["value"] for each in points] == pytest.approx(truth, abs=1.5)


def test_a_file_that_does_not_suit_is_refused_with_the_cause(newcomer, files, tmp_path):
    sound = files["like1"]

    def with_spec(**keys):
        return edit_note(sound, "rows", lambda spec: spec.update(keys))

    def renamed(role, name):
        return edit_note(sound, "rows", lambda spec: spec[role][0].update(name=name))

    conv = "lags = 0-3\nlayers = series, conv(2, 2, tanh), flatten, dense(1)\n"
    before = predict(newcomer)["outputs"]
    for file, cause in [
        (b"", "not a safetensors file"),
        (sound[:-9], "cut short"),
        (sound[:-1] + bytes([sound[-1] ^ 1]), "checksum"),
        (sound + bytes(10**6), "may have 1000000"),
        (with_spec(step="2h"), "its step is 2h, not 1h"),
        (with_spec(lags=[401]), "401 steps back"),
        (with_spec(known=5), "malformed"),
        (with_spec(watched=1), "a monitor"),
        (renamed("inputs", "y"), "y is not among this model's inputs"),
        (renamed("targets", "z"), "z is not among this model's targets"),
        (edit_note(sound, "card", lambda c: c["targets"][0].update(width=1e300)), "no sense"),
        (fit_peer(tmp_path, MODEL + "target_lags = 1"), "newer labels"),
        (fit_peer(tmp_path, MODEL + conv), "not all dense"),
    ]:
        assert cause in offer(newcomer, "like1", file)["error"]["message"]
    assert "128 bytes" in offer(newcomer, "x" * 129, sound)["error"]["message"]
    assert "no peer" in newcomer.client.refused("bad_request", "withdraw", model="y", peer="none")
    assert predict(newcomer)["outputs"] == before


@pytest.mark.parametrize(
    "channel, window, less, cause",
    [
        (0, [399, 1, 1], [0, 400, 1], None),
        (0, [300, 400, 1], [0, 0, 0], "699 steps back"),
        (0, [0, 1, 1], [10**5, 1, 1], "100000 steps back"),
        (0, [0, 7, 1000], [0, 0, 0], "6000 steps back"),
        (2, [0, 1, 1], [0, 0, 0], "newer labels"),
        (2, [1, 1, 1], [0, 1, 1], "newer labels"),
    ],
)
def test_chosen_features_keep_the_limits(start_daemon, tmp_path, channel, window, less, cause):
    choice = {"present": False, "harmonics": [0, 0], "derived": [[channel, 0, window, less]]}
    file = fit_peer(tmp_path, MODEL + "target_lags = 1, 2")
    file = edit_note(file, "rows", lambda spec: spec.update(target_lags=[1], auto=choice))
    reply = offer(start_daemon(MODEL + "target_lags = 1"), "other", file)
    assert cause in reply["error"]["message"] if cause else reply["ok"]


def test_a_forecast_may_read_the_seasons_of_its_target(start_daemon, tmp_path):
    forecast = MODEL + "horizon = 1h\n"
    choice = {"present": False, "harmonics": [0, 0], "derived": [[2, 0, [0, 1, 1], [169, 4, 168]]]}
    file = fit_peer(tmp_path, forecast + "target_lags = 0, 1")
    file = edit_note(file, "rows", lambda spec: spec.update(target_lags=[0], auto=choice))
    assert offer(start_daemon(forecast), "other", file)["ok"]


def test_negative_shares_are_refused(newcomer, files):
    """A classifier that had them would give probabilities far outside 0 to 1."""
    start = 8 + struct.unpack_from("<Q", files["like1"])[0]
    header, tensors = files["like1"][:start], files["like1"][start:]
    first, end = json.loads(header[8:])["shares"]["data_offsets"]
    shares = struct.pack("<2d", 1000, -999).ljust(end - first, b"\0")
    changed = tensors[:first] + shares + tensors[end:]
    old = json.loads(header[8:])["__metadata__"]["checksum"]
    new = int(old.removeprefix("crc32:"), 16) ^ zlib.crc32(tensors) ^ zlib.crc32(changed)
    file = header.replace(old.encode(), b"crc32:%08x" % new) + changed
    assert "negative share" in offer(newcomer, "other", file)["error"]["message"]


def test_a_peer_has_one_file_however_its_name_is_spaced(start_daemon, files):
    daemon = start_daemon(MODEL)
    offer(daemon, "pump 7", files["broken"])
    assert offer(daemon, "Pump  7", files["like1"])["peers"] == 1
    daemon.restart()
    assert list(peers_of(daemon)) == ["Pump  7"]


def test_a_new_condition_does_not_stop_the_outdated_version(newcomer):
    newcomer.client.ok("write", samples=machine_rows(40))
    newcomer.client.ok("train", model="y")
    wait_for_ranking(newcomer, 40)
    newcomer.configure(MODEL + "when = b > 0.3\n")
    newcomer.client.ok("reload")
    newcomer.wait_for_model("y", lambda model: model["fleet"]["rows"] < 40, "the new rules")
    assert share_of(predict(newcomer, b=0.5)) > 0
    reply = predict(newcomer, b=0.1)
    assert reply["outdated"] and "borrowed" not in reply


def test_labels_that_come_with_the_first_peer_count(start_daemon, files):
    daemon = start_daemon(MODEL + "min_rows = 1000\n")
    data = base64.b64encode(files["like1"]).decode()
    other = daemon.connect()
    for first in range(0, 200, 10):  # The write has to end within the first ranking.
        other.send({"op": "offer", "model": "y", "peer": "other", "data": data})
        daemon.client.ok("write", samples=machine_rows(10, first))
        assert other.receive()["ok"]
        wait_for_ranking(daemon, first + 10)
        daemon.client.ok("withdraw", model="y", peer="other")


def test_a_monitor_takes_no_peers(start_daemon):
    daemon = start_daemon(PUMP)
    assert "no labels" in daemon.client.refused(
        "bad_request", "offer", model="pump", peer="a", data=""
    )


def test_at_the_limit_only_a_better_peer_gets_in(start_daemon, files):
    daemon = start_daemon(MODEL + "min_rows = 1000\n")
    for i in range(32):
        offer(daemon, f"peer{i}", files["broken" if i == 7 else "like1"])
    assert offer(daemon, "late", files["like2"])["error"]["code"] == "too_large"
    assert predict(daemon)["outputs"]["y"]["value"] == pytest.approx(plant_truth(0.5, 0.5), abs=0.3)
    daemon.client.ok("write", samples=machine_rows(20))
    assert offer(daemon, "late", files["like2"])["displaced"] == "peer7"
    assert "limit of 32" in offer(daemon, "later", files["broken"])["error"]["message"]
    assert daemon.query("SELECT count(*), sum(name = 'late') FROM peer") == [(32, 1)]


def test_peers_leave_room_for_samples(start_daemon, files):
    daemon = start_daemon(MODEL + "[store]\nmax_size = 1MB\n")
    replies = [offer(daemon, f"peer{i}", files["like1"]) for i in range(32)]
    assert sum(reply["ok"] for reply in replies) == 10**5 // len(files["like1"])
    assert "max_size" in replies[-1]["error"]["message"]


def test_a_full_disk_refuses_a_file_and_keeps_the_peers(newcomer, files):
    before = predict(newcomer)["outputs"]
    pid, unlimited = newcomer.process.pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (8192, unlimited))
    assert offer(newcomer, "like1", files["broken"])["error"]["code"] == "storage"
    assert predict(newcomer)["outputs"] == before
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert offer(newcomer, "other", files["like1"])["peers"] == 5


def test_a_slip_in_the_configuration_loses_no_peer(newcomer):
    newcomer.configure(MODEL.replace("a, b", "a, c"))
    newcomer.client.ok("reload")
    wait_until(lambda: "unusable" in peers_of(newcomer)["like1"], "the new rules")
    assert "b is not among this model's inputs" in newcomer.ctl("fleet").stdout
    newcomer.client.refused("not_trained", "predict", model="y")
    newcomer.configure(MODEL)
    newcomer.client.ok("reload")
    wait_until(lambda: "unusable" not in peers_of(newcomer)["like1"], "the old rules")
    assert share_of(predict(newcomer)) == 1


def test_fleet_points_out_the_machine_that_is_unlike_the_rest(newcomer, start_daemon, files):
    assert "no peers" in start_daemon(MODEL).ctl("fleet").stdout
    unlabelled = machine_rows(70)
    for row in unlabelled:
        del row["values"]["y"]
    newcomer.client.ok("write", samples=unlabelled)
    wait_until(lambda: peers_of(newcomer)["broken"]["unlike"], "the comparison")
    text = newcomer.ctl("fleet").stdout
    assert "broken is unlike the rest" in text and text.count("is unlike") == 1

    newcomer.client.ok("write", samples=machine_rows(70))
    wait_for_ranking(newcomer, 70)
    assert not newcomer.ctl_json("fleet")["models"]["y"]["fleet"]["unlike"]
    newcomer.client.ok("write", samples=machine_rows(70, offset=3))
    wait_until(lambda: "This machine is unlike" in newcomer.ctl("fleet").stdout, "the ranking")

    newcomer.client.ok("mark", kind="bad_data", **{"from": START, "to": START + 70 * HOUR})
    newcomer.wait_for_model("y", lambda model: model["fleet"]["rows"] == 0, "the mark")


@slow
def test_new_air_quality_stations_gain_from_the_others():
    folder = data_file("stations")
    command = [sys.executable, ROOT / "scripts/benchmark/fleet.py", folder, "--rows", "50"]
    command += ["--label-delay", "24", "--key", "steps = 500", "--key", "members = 3"]
    table = subprocess.run(
        command,
        env={"TANHD_BUILD": str(BIN.parent), "TMPDIR": "/dev/shm"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    gain, _, broken, _ = (
        float(cell.strip(" %")) for cell in table.splitlines()[-1].split("|")[5:9]
    )
    assert gain > 25 and broken < 3
