"""Fixtures for the end-to-end tests.

TANHD_BIN names the folder of the programs (default build/bin), TANHD_DATA that of the public data
sets, and TANHD_EXPECT_BACKEND the back end that the main job must be trained on.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from brokers import MOSQUITTO, Broker
from clocks import Clocks
from harness import BIN, QUICK_MODEL, Daemon, plant_rows

MEMORY = Path("/dev/shm")

# Where the Python package, run from its source, finds tanhctl and the libraries.
os.environ["TANHD_BIN"] = str(BIN)


@pytest.fixture
def daemon_folder(request):
    """Shorter than tmp_path, since a socket's path may have only 107 bytes. It is in memory if
    there is room, as most tests would otherwise spend their time waiting for syncs."""
    has_room = MEMORY.is_dir() and shutil.disk_usage(MEMORY).free > 10**9
    parent = MEMORY if has_room and not request.node.get_closest_marker("on_disk") else None
    with tempfile.TemporaryDirectory(prefix="tanhd-", dir=parent) as folder:
        yield Path(folder)


@pytest.fixture
def pack_after():
    """Unless the test is `with_and_without_packing`."""


@pytest.fixture
def start_daemon(daemon_folder, pack_after):
    """start_daemon(config, env=None) gives a running Daemon, which is stopped after the test."""
    started = []

    def start(config="", env=None):
        folder = daemon_folder / str(len(started))
        folder.mkdir()
        started.append(Daemon(folder, config, env, pack_after))
        return started[-1].start()

    yield start
    for daemon in started:
        print(daemon.log())
        if daemon.process:
            daemon.stop()
        assert "Sanitizer" not in daemon.log(), "a report, perhaps from the trainer"


@pytest.fixture
def clocks(daemon_folder):
    return Clocks(daemon_folder / "clocks")


@pytest.fixture
def broker(tmp_path):
    """One that the test starts."""
    if not MOSQUITTO:
        pytest.skip("needs the mosquitto broker")
    broker = Broker(tmp_path)
    yield broker
    broker.stop()


@pytest.fixture
def daemon(start_daemon):
    """A daemon with the model y, and no samples."""
    return start_daemon(QUICK_MODEL)


@pytest.fixture
def trained(daemon):
    """The same, serving version 1 from 200 rows."""
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.wait_for_version("y")
    return daemon
