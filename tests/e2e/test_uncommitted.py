"""Samples that have arrived and are not on the disk yet."""

import contextlib
import resource
import time

import pytest
from harness import START, wait_until

NANOSECONDS = 10**9


@contextlib.contextmanager
def failing_disk(daemon):
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (2000, unlimited))
    yield
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))


@pytest.mark.parametrize(
    ("later", "left"),
    [("write", [2, 7]), ("line", [2, 7]), ("erase", [7]), ("refused write", [1, 7])],
)
def test_a_held_sample_does_not_undo_what_came_after_it(start_daemon, later, left):
    daemon = start_daemon("[store]\ncommit_every = 10ms\n")
    daemon.client.ok("write", time=START, values={"lab.v": 0})
    with failing_disk(daemon):
        daemon.feed(f"lab v=1 {START * NANOSECONDS}\nlab v=7 {(START + 1) * NANOSECONDS}\n")
        wait_until(lambda: daemon.store()["held"] == 2, "the samples to be held")
        if later == "refused write":
            daemon.client.refused("storage", "write", time=START, values={"lab.v": 2})
    if later == "write":
        daemon.client.ok("write", time=START, values={"lab.v": 2})
    elif later == "line":
        daemon.feed(f"lab v=2 {START * NANOSECONDS}\n")
    elif later == "erase":
        daemon.client.ok("erase", channel="lab.v", **{"from": START, "to": START})
    wait_until(lambda: daemon.store()["held"] == 0, "the held samples to be stored")
    assert daemon.values() == {"lab.v": left} and daemon.store()["lost"] == 0


def test_a_prediction_that_reads_the_store_sees_what_is_not_committed(start_daemon):
    daemon = start_daemon(
        "[store]\ncommit_every = 1d\n[channel *]\nhold = 0s\n"
        "[model y]\ninputs = s.a\ntarget = y\nstep = 10s\nsteps = 100\nlags = 0-1\n"
    )
    # These times are far older than what memory holds.
    rows = [[START + 10 * i, i % 7, i % 7] for i in range(100)]
    daemon.client.ok("write", channels=["s.a", "y"], rows=rows)
    daemon.client.ok("write", time=time.time(), values={"s.a": 0})
    daemon.wait_for_version("y")
    daemon.client.ok("pause")

    def predictions():
        return [daemon.client.ok("predict", model="y", at=START + at) for at in (500, 510, 1000)]

    assert "s.a" in daemon.client.refused("missing_input", "predict", model="y", at=START + 1000)
    late = {500: 6, 495: 5, 505: 3, 1000: 2}  # One replaces, two fall between, and one is new.
    daemon.feed("".join(f"s a={a} {(START + at) * NANOSECONDS}\n" for at, a in late.items()))
    before = predictions()
    assert daemon.client.ok("status")["samples"] == 201
    daemon.client.ok("write", values={})
    assert daemon.client.ok("status")["samples"] == 204
    assert predictions() == before
