"""What the peers share: a workload as `tanhctl bench` describes it, its data, and the timing."""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

RATE = 1e-3
SECONDS = 0.25
REPEATS = 3


@dataclass(frozen=True)
class Workload:
    name: str
    layers: str
    inputs: int
    batch: int
    rows: int
    members: int

    @property
    def image(self) -> tuple[int, ...]:
        """Height, width, channels, window and filters of a first convolution; or nothing."""
        found = re.match(
            r"reshape\((\d+), (\d+), (\d+)\), conv\((\d+)x\4, (\d+), relu", self.layers
        )
        return tuple(map(int, found.groups())) if found else ()

    @property
    def is_dense(self) -> bool:
        return not self.image and self.name != "tanks"

    @property
    def widths(self) -> list[int]:
        """Of the dense layers, and of what they read."""
        first = self.inputs
        if self.image:
            height, width, _, window, filters = self.image
            first = (height - window + 1) * (width - window + 1) * filters
        return [first, *(int(n) for n in re.findall(r"dense\((\d+)", self.layers))]

    @property
    def squashes(self) -> list[bool]:
        return ["tanh" in layer for layer in re.findall(r"dense\([^)]*", self.layers)]

    def batches(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Features and labels, cut into batches beforehand: peers are spared the shuffling."""
        low = 0 if self.inputs == 1 else -1
        x = np.random.default_rng(0).uniform(low, 1, (self.rows, self.inputs))
        y = np.sin(x.sum(axis=1, keepdims=True) / self.inputs**0.5).repeat(self.widths[-1], axis=1)
        shape = (self.rows // self.batch, self.batch, -1)
        return x.reshape(shape).astype(np.float32), y.reshape(shape).astype(np.float32)

    def steps_in_call(self, device: str) -> int:
        """Enough to hide the cost of a call, and few enough to end soon on one core."""
        if self.name == "tanks":
            return 4
        if device == "gpu":
            return 2048
        if self.image:
            return 64
        weights = sum(a * b for a, b in zip(self.widths, self.widths[1:], strict=False))
        return min(2048, max(8, 10**9 // (weights * self.batch * self.members)))


@dataclass(frozen=True)
class Timing:
    microseconds: float
    steps: int
    loss: float
    details: str


def measure(advance: Callable[[], float], steps: int, details: str) -> Timing:
    """Times `advance`, which takes `steps` more steps, waits for them and returns the loss."""
    loss, taken, times = advance(), steps, []
    for _ in range(REPEATS):
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < SECONDS:
            loss, calls = advance(), calls + 1
        times.append((time.perf_counter() - start) / (calls * steps))
        taken += calls * steps
    return Timing(statistics.median(times) * 1e6, taken, loss, details)


def serve(time_workload: Callable[[Workload, str], Timing]) -> None:
    """A peer's main: takes the device and the workloads, and prints their timings by name."""
    device, workloads = sys.argv[1], [Workload(**fields) for fields in json.loads(sys.argv[2])]
    print(json.dumps({each.name: asdict(time_workload(each, device)) for each in workloads}))
