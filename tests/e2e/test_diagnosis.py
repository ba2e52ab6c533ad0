"""What is wrong with a model's learning shows in `status`, the log and the metrics."""

import math
import time

import pytest
from harness import HOUR, QUICK_MODEL, START, plant_rows, plant_values, wait_until
from web import Site

HEALTHY_ROWS = 400


class Watch:
    """A paused daemon whose model has learned HEALTHY_ROWS rows."""

    def __init__(self, start_daemon, config=QUICK_MODEL, change=lambda i: {}):
        self.site = Site(start_daemon, config)
        self.daemon, self.hours = self.site.daemon, 0
        self.daemon.client.ok("pause")
        self.feed(HEALTHY_ROWS, change)
        self.daemon.client.ok("train", model="y")

    def feed(self, count, change=lambda i: {}):
        """`change` gives the values that differ at an hour. None is no sample."""
        samples = plant_rows(count, self.hours)
        for hour, sample in enumerate(samples, self.hours):
            values = {**sample["values"], **change(hour)}
            sample["values"] = {name: v for name, v in values.items() if v is not None}
        self.daemon.client.ok("write", samples=samples)
        self.hours += count

    def problems(self):
        lines = self.site.get("/metrics").splitlines()
        found = [line for line in lines if line.startswith("tanhd_model_problem{")]
        assert found
        return {line.split('"')[3] for line in found if line.endswith(" 1")}

    def expect(self, problem, *words):
        assert problem in self.problems()
        messages = [each["message"] for each in self.daemon.client.ok("status")["problems"]]
        (message,) = [m for m in messages if all(word in m for word in words)]
        assert message in self.daemon.log()


def class_at(hour):
    return {"y": "run" if plant_values(hour)["a"] > 0 else "idle"}


def test_a_healthy_model_has_no_problem(start_daemon):
    watch = Watch(start_daemon)
    watch.feed(300)
    assert watch.problems() == set()


def test_a_class_that_is_not_listed_is_named_even_if_it_is_rare(start_daemon):
    watch = Watch(start_daemon, QUICK_MODEL + "[channel y]\ncategories = idle, run\n", class_at)
    watch.feed(30, lambda i: {"y": "jammed"} if i % 10 == 0 else class_at(i))
    watch.expect("unusable_labels", '"jammed"', "categories")
    watch.feed(70, class_at)
    assert watch.problems() == set() and "unusable_labels is over" in watch.daemon.log()


@pytest.mark.parametrize(
    ("change", "words"),
    [({"y": 2000}, "y is 2000"), ({"y": -1}, "y sends -1"), ({"b": None}, "the input b")],
)
def test_labels_that_cannot_be_used_are_named_also_after_a_restart(start_daemon, change, words):
    watch = Watch(start_daemon, QUICK_MODEL + "[channel y]\nmax = 100\nmissing = -1\n")
    watch.feed(30, lambda i: change)
    watch.expect("unusable_labels", words)
    watch.daemon.restart()
    watch.expect("unusable_labels", words)


def test_labels_that_stop_are_named_unless_they_have_come_that_late_before(start_daemon):
    watch = Watch(start_daemon)
    watch.feed(30, lambda i: {"y": None})
    watch.expect("stopped_labels", "gets no labels")
    watch.hours -= 30
    watch.feed(30)
    watch.feed(30, lambda i: {"y": None})
    assert watch.problems() == set()
    watch.feed(30, lambda i: {"y": None})
    assert watch.problems() == {"stopped_labels"}


@pytest.mark.parametrize("every, problems", [("1h", {"stopped_labels"}), ("never", set())])
def test_a_classifier_that_is_never_retrained_needs_no_more_labels(start_daemon, every, problems):
    config = f"{QUICK_MODEL}retrain_every = {every}\n[channel y]\ncategories = idle, run\n"
    watch = Watch(start_daemon, config, class_at)
    watch.feed(30, lambda i: {"y": None})
    assert watch.problems() == problems


def test_live_inputs_alone_bring_the_check_for_labels(start_daemon):
    daemon = start_daemon(QUICK_MODEL.replace("1h", "50ms"))
    now = time.time()
    past = [{"time": now - i / 20, "values": plant_values(i)} for i in range(200)]
    daemon.client.ok("write", samples=past)
    daemon.wait_for_version("y")

    def is_named():
        daemon.client.ok("write", values={"a": time.time() % 1, "b": time.time() % 0.7})
        return "gets no labels" in str(daemon.client.ok("status")["problems"])

    wait_until(is_named, "the problem")


def test_weekends_without_labels_and_a_machine_that_is_off_are_no_problem(start_daemon):
    def on_weekdays(hour):
        return {"y": None} if hour % 168 >= 120 else {}

    watch = Watch(start_daemon, change=on_weekdays)
    watch.feed(3 * 168 - HEALTHY_ROWS - 1, on_weekdays)
    assert watch.problems() == set()
    watch.hours += 1000
    watch.feed(3, lambda i: {"y": None})
    assert watch.problems() == set()


@pytest.mark.parametrize("channel", ["b", "y"])
def test_a_stuck_channel_is_named(start_daemon, channel):
    watch = Watch(start_daemon)
    watch.feed(30, lambda i: {channel: 0.25})
    since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START + HEALTHY_ROWS * HOUR))
    watch.expect("stuck_channel", f"{channel} has been 0.25 since {since}")


def test_an_input_that_only_dithers_is_stuck_too(start_daemon):
    watch = Watch(start_daemon)
    watch.feed(30, lambda i: {"b": 0.25 + i % 3 / 1e5})
    watch.expect("stuck_channel", "b has been 0.25")


@pytest.mark.parametrize(
    "b",
    [lambda i: i // 15 * 0.37 % 1, lambda i: i % 2, lambda i: max(math.sin(i / 30), 0)],
    ids=["setpoint", "switch", "sunshine"],
)
def test_an_input_that_rests_by_its_nature_is_no_problem(start_daemon, b):
    watch = Watch(start_daemon, change=lambda i: {"b": b(i)})
    watch.feed(72, lambda i: {"b": b(i)})
    watch.feed(500, lambda i: {"b": 0})
    assert "stuck_channel" not in watch.problems()


def test_an_input_that_rests_while_the_machine_does_is_not_stuck(start_daemon):
    watch = Watch(start_daemon)
    watch.feed(100, lambda i: {"a": 0, "y": 10 + math.sin(i) / 100})
    assert "stuck_channel" not in watch.problems()


def test_an_input_far_outside_its_range_is_named_and_so_are_rows_left_unlearned(start_daemon):
    watch = Watch(start_daemon)
    watch.feed(60, lambda i: {"a": 1000 + i * 7919 % 101})
    watch.expect("displaced_input", "far outside", "a is 10")
    watch.daemon.client.ok("train", model="y")
    watch.expect("doubted_rows", "the 60 rows after", "train --force")
    assert "set_aside" not in watch.daemon.client.ok("train", model="y", force=True)
    assert "doubted_rows" not in watch.problems()


def test_a_high_error_is_named_but_not_one_wild_label(start_daemon):
    watch = Watch(start_daemon)
    watch.feed(30, lambda i: {"y": 1e6} if i % 30 == 25 else {})
    assert watch.problems() == set()
    watch.feed(30, lambda i: {"y": plant_values(i)["y"] + (-1) ** i})
    watch.expect("high_error", "far more than usual")


def test_rounds_that_are_refused_again_and_again_are_named(start_daemon):
    watch = Watch(start_daemon)
    watch.daemon.configure(watch.site.section + QUICK_MODEL + "learning_rate = 10000\n")
    watch.daemon.client.ok("reload")
    for _ in range(3):
        assert watch.problems() == set()
        assert not watch.daemon.client.ok("train", model="y")["promoted"]
    watch.expect("refused_rounds", "last 3 rounds")
    watch.daemon.restart()
    watch.expect("refused_rounds", "last 3 rounds")
    watch.daemon.configure(watch.site.section + QUICK_MODEL)
    watch.daemon.client.ok("reload")
    assert watch.daemon.client.ok("train", model="y")["promoted"]
    watch.daemon.restart()
    assert watch.problems() == set()


def test_rounds_that_a_pin_refuses_are_no_problem_even_after_a_restart(start_daemon):
    watch = Watch(start_daemon)
    assert watch.daemon.client.ok("train", model="y")["promoted"]
    watch.daemon.client.ok("rollback", model="y")
    for _ in range(3):
        assert not watch.daemon.client.ok("train", model="y")["promoted"]
    watch.daemon.restart()
    assert watch.problems() == set()


def test_a_standstill_leaves_no_problem_behind_but_hides_none(start_daemon):
    watch = Watch(start_daemon, QUICK_MODEL + "when = on\n", lambda i: {"on": 1})
    watch.feed(500, lambda i: {"on": 0, "a": 99, "y": None})
    watch.feed(3, lambda i: {"on": 1, "a": 99, "y": None})
    assert watch.problems() == set()
    watch.feed(60, lambda i: {"on": 1, "y": None})
    watch.expect("stopped_labels", "the last of y")


@pytest.mark.parametrize(
    ("change", "problem", "words"),
    [
        ({"b": 0.25}, "stuck_channel", "b has been 0.25"),
        ({"b": None}, "unusable_labels", "the input f"),
        ({"y": -1}, "unusable_labels", "y sends -1"),
        ({"y": None}, "stopped_labels", "the last of g"),
        ({"b": 500}, "displaced_input", "f is"),
    ],
)
def test_a_fault_is_found_beneath_a_formula(start_daemon, change, problem, words):
    config = QUICK_MODEL.replace("a, b", "a, f").replace("target = y", "target = g")
    config += "[channel f]\nformula = a + b\n[channel g]\nformula = y - a\n"
    watch = Watch(start_daemon, config + "[channel y]\nmissing = -1\n")
    watch.feed(50)
    assert watch.problems() == set()
    watch.feed(60, lambda i: change)
    watch.expect(problem, words)
