"""Marks, through the daemon and tanhctl."""

import html
import signal

import pytest
from harness import HOUR, QUICK_MODEL, START, plant_rows, plant_values, wait_until
from web import Site


def hours(first, last):
    return {"from": START + first * HOUR, "to": START + last * HOUR}


def spoilt(rows):
    for row in rows:
        row["values"]["y"] = 30 - row["values"]["y"]
    return rows


def error(daemon):
    cases = [plant_values(i) for i in range(1000, 1100)]
    rows = daemon.client.ok("predict", model="y", rows=[[c["a"], c["b"]] for c in cases])["rows"]
    return sum(abs(row["y"]["value"] - case["y"]) for row, case in zip(rows, cases)) / len(cases)


def test_a_mark_takes_rows_out_by_itself_and_an_unmark_brings_them_back(daemon):
    rows = plant_rows(350)
    for row in rows[100:250]:
        row["values"]["y"] += 1
    daemon.client.ok("write", samples=rows)
    daemon.wait_for_version("y")
    poisoned = error(daemon)

    assert daemon.client.ok("mark", kind="bad_data", channel="y", **hours(100, 249))["mark"] == 1
    done = daemon.wait_for_version("y", 2)["last_round"]
    assert (done["rows"], done["marked"]) == (200, 150) and error(daemon) < poisoned / 2
    assert len(daemon.client.ok("read", channel="y")["values"]) == 350

    daemon.ctl("unmark", "1")
    daemon.wait_for_model("y", lambda status: status["last_round"]["rows"] == 350, "a round")


def test_marked_labels_raise_no_drift_and_correct_nothing(trained):
    trained.client.ok("pause")
    trained.client.ok("mark", kind="fault", **{"from": START + 200 * HOUR})
    assert any(
        "mark --end 1" in each["message"] for each in trained.client.ok("status")["problems"]
    )
    trained.client.ok("write", samples=spoilt(plant_rows(100, first=200)))
    trained.restart(signal.SIGKILL)
    assert "mark --end 1" in trained.ctl("status").stdout
    status = trained.model("y")
    assert not status["drifting"] and status["live"] == {}

    trained.ctl("mark", "--end", "1", "--to", str(START + 249 * HOUR))
    trained.wait_for_model("y", lambda status: status["drifting"], "drift in the other rows")
    assert "mark --end" not in trained.ctl("status").stdout


def test_a_mark_counts_only_for_its_model_and_normal_takes_nothing(start_daemon):
    daemon = start_daemon(QUICK_MODEL + QUICK_MODEL.replace("model y", "model z"))
    daemon.client.ok("pause")
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.client.ok("mark", kind="Maintenance", model="Z", **hours(10.5, 20.5))
    daemon.client.ok("mark", kind="normal", **hours(50, 90))
    assert [daemon.client.ok("train", model=name)["rows"] for name in "yz"] == [200, 189]


def test_the_commands_make_list_and_end_marks_and_never_reuse_a_number(trained):
    note = 'pump "2" <b>; \x1b[2J'
    trained.ctl(
        "mark", "--from", "-6h", "--to", "-1h", "bad_data", "--channel", "y", "--note", note
    )
    assert "mark --end 2" in trained.ctl("mark", "--from", "now", "maintenance").stdout
    listed = trained.ctl("marks").stdout
    assert "open" in listed and 'channel y: pump "2" <b>' in listed and "\x1b" not in listed
    trained.ctl("mark", "--end", "2")
    first, second = trained.ctl_json("marks")["marks"]
    assert (first["note"], first["model"]) == (note, None) and second["to"] is not None
    assert [each["mark"] for each in trained.ctl_json("marks", "--to", "-2h")["marks"]] == [1]
    trained.ctl("unmark", "2")
    trained.restart()
    assert trained.client.ok("mark", kind="fault", **hours(1, 2))["mark"] == 3

    for wrong in (["mark", "fault"], ["mark", "--from", "now", "broken"], ["unmark", "x"]):
        trained.ctl(*wrong, status=2)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"kind": "fault"}, 'needs "from"'),
        ({"kind": "falt", "from": 1}, "maintenance"),
        ({"kind": "fault", "from": 2, "to": 1}, "later than"),
        ({"kind": "fault", "from": 1, "channel": "yy"}, '"y"'),
        ({"kind": "fault", "from": 1, "model": "z"}, "no model"),
        ({"kind": "fault", "from": 1, "note": "x" * 1001}, "1000 bytes"),
        ({"mark": 1, "to": START - 1}, "before it begins"),
        ({"mark": 1, "to": "now", "kind": "normal"}, "nothing else"),
        ({"mark": 7, "to": "now"}, "no mark 7"),
    ],
)
def test_a_bad_mark_is_refused_with_the_cause(trained, fields, said):
    before = trained.client.ok("mark", kind="normal", **hours(0, 1))
    assert said in trained.client.call("mark", **fields)["error"]["message"]
    assert [{"ok": True, **each} for each in trained.client.ok("marks")["marks"]] == [before]


def test_marks_cannot_fill_a_small_store(start_daemon):
    daemon = start_daemon("[store]\nmax_size = 1MB\n")
    replies = [
        daemon.client.call("mark", kind="fault", note="x" * 1000, **hours(0, 1)) for _ in range(40)
    ]
    assert replies[20]["ok"] and "unmark old ones" in replies[-1]["error"]["message"]
    daemon.client.ok("write", values={"a": 1})


def test_marks_outlive_a_damaged_database(trained):
    for first in (10, 20, 30):
        trained.client.ok("mark", kind="fault", note="é", **hours(first, first + 5))
    trained.client.ok("unmark", mark=2)
    trained.client.ok("mark", mark=3, to=START + 99 * HOUR)
    before = trained.client.ok("marks")
    trained.stop()
    for file in trained.database.parent.glob("tanhd.db*"):
        file.write_bytes(b"junk" * 5000)
    trained.start()
    wait_until(lambda: "damaged" in trained.store(), "the damage to be found")
    assert trained.client.ok("marks") == before


def test_the_page_draws_a_mark_and_its_note_stays_text(start_daemon):
    site = Site(start_daemon, QUICK_MODEL)
    daemon = site.daemon
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.client.ok("mark", kind="maintenance", note="<b>new seal", **hours(50, 60))
    daemon.wait_for_version("y")
    page = site.get("/")
    assert "marked as maintenance (<b>new seal)" in html.unescape(page) and "<b>new" not in page
