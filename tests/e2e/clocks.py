"""Clocks for a daemon that a test can move, with no effect on the machine's."""

import mmap
import os
import struct
import time

from harness import BIN

MINUTE = 60
DAY = 86400
YEAR = 365 * DAY


class Clocks:
    """Start the daemon with `env`. Times are seconds."""

    def __init__(self, path):
        path.write_bytes(bytes(16))
        with open(path, "r+b") as file:
            self._shared = memoryview(mmap.mmap(file.fileno(), 16)).cast("q")
        self.env = {
            "LD_PRELOAD": str(BIN.parent / "tests" / "shifted_clock.so"),
            "TANHD_TEST_CLOCK": str(path),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def now(self):
        """What the wall clock shows."""
        return time.time() + self._shared[0] / 1e9

    def step(self, seconds):
        """Sets the wall clock alone."""
        self._shared[0] += round(seconds * 1e9)

    def step_to(self, seconds):
        self.step(seconds - self.now())

    def advance(self, seconds):
        """Lets time pass. Both clocks move in one store, so the daemon sees no step between them."""
        moved = [shift + round(seconds * 1e9) for shift in self._shared]
        self._shared.obj[:] = struct.pack("qq", *moved)
