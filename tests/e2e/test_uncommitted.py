"""Samples that have arrived and are not on the disk yet."""

import contextlib
import resource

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
