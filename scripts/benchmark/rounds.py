#!/usr/bin/env python3
"""Times whole rounds through the daemon, on the GPU and on the CPU, and prints a table."""

import argparse
import ctypes
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from running import BUILD, Daemon, start_daemon
from tasks import NOX

MODELS = 40
HOURLY = ["--every", "1h"]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@dataclass(frozen=True)
class Bench:
    """One build on one device. Each measure returns seconds."""

    build: Path
    device: str
    data: Path
    folder: Path
    turns: int
    threads: int = 2

    def config(self, models: str) -> str:
        return f"[training]\ndevice = {self.device}\nthreads = {self.threads}\n{models}"

    def tanhctl(self, *arguments: str | Path) -> str:
        command = [self.build / "bin/tanhctl", "-s", self.folder / "tanhd.sock", *arguments]
        return subprocess.check_output([*map(str, command)], text=True, stderr=subprocess.DEVNULL)

    def empty_store(self) -> None:
        """The compiled kernels stay, as they do on a board."""
        for file in [*self.folder.glob("tanhd.db*"), *self.folder.glob("spare-models*")]:
            file.unlink()

    def train(self, daemon: Daemon, model: str) -> float:
        return timed(lambda: daemon.client.train(model, force=True))

    def warm_round(self, model: str, keys: str, table: Path) -> float:
        """From `train` to its reply, after rounds that have started the trainer."""
        self.empty_store()
        with start_daemon(self.folder, self.config(keys), self.build) as daemon:
            daemon.client.pause()
            self.tanhctl("import", *HOURLY, table)
            times = []
            for _ in range(2 + self.turns):
                times.append(self.train(daemon, model))
                time.sleep(0.1)  # So that no round waits for the rest that the last one owes.
        return statistics.median(times[2:])

    def warm(self) -> float:
        return self.warm_round("nox", NOX.config(), self.data / NOX.files[0])

    def cold(self) -> float:
        """The same in a new daemon, which has no trainer yet."""
        self.warm()
        times = []
        for _ in range(3):
            with start_daemon(self.folder, self.config(NOX.config()), self.build) as daemon:
                time.sleep(0.3)  # For the last trainer to give up the GPU.
                times.append(self.train(daemon, "nox"))
        return statistics.median(times)

    def many(self) -> float:
        """From the end of an import until each of MODELS has its first version."""
        self.warm()
        self.empty_store()
        keys = "".join(replace(NOX, name=f"m{i}").config() for i in range(MODELS))
        with (
            start_daemon(self.folder, self.config(keys), self.build) as daemon,
            daemon.client.subscribe("round") as events,
        ):
            self.tanhctl("import", *HOURLY, self.data / NOX.files[0])
            start = time.perf_counter()
            for _ in range(MODELS):
                assert next(events).promoted
            return time.perf_counter() - start

    def backtest(self) -> float:
        config = self.folder / "backtest.ini"
        config.write_text(self.config(NOX.config()))
        files = [self.data / name for name in NOX.files]
        words = ["nox", *HOURLY, "--warm-up", f"{NOX.warm_up}m"]
        runs = 3 if self.device == "gpu" else 1  # The first may compile a kernel.
        return min(
            timed(lambda: self.tanhctl("backtest", "-c", config, *words, *files))
            for _ in range(runs)
        )

    def auto(self) -> float:
        return self.warm_round("nox", NOX.with_auto_features().config(), self.data / NOX.files[0])

    def monitor(self) -> float:
        """Of the 52 channels of the Tennessee Eastman plant."""
        table = self.data / "tennessee/healthy.csv"
        with open(table) as file:
            channels = ", ".join(file.readline().strip().split(",")[:-1])
        return self.warm_round("m", f"[monitor m]\nchannels = {channels}\nstep = 1h\n", table)


MEASURES: dict[str, Callable[[Bench], float]] = {
    "warm": Bench.warm,
    "cold": Bench.cold,
    "many": Bench.many,
    "backtest": Bench.backtest,
    "auto": Bench.auto,
    "monitor": Bench.monitor,
}


def start_driver() -> float:
    """What no program can do without: loading the driver, and making a context."""
    start = time.perf_counter()
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    if driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
        sys.exit("the GPU cannot be opened")
    return time.perf_counter() - start


def time_driver() -> float:
    times = []
    for _ in range(3):
        time.sleep(0.3)
        times.append(float(subprocess.check_output([sys.executable, __file__, "--driver", "."])))
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("measures", nargs="*", help=f"of {', '.join(MEASURES)}; by default all")
    parser.add_argument("--build", type=Path, default=BUILD, help="the build to measure")
    parser.add_argument("--device", action="append", choices=["gpu", "cpu"], help="by default both")
    parser.add_argument("--turns", type=int, default=9, help="warm rounds to take the median of")
    parser.add_argument("--threads", type=int, default=Bench.threads)
    parser.add_argument("--driver", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if options.driver:
        print(start_driver())
        return
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"no measure {', '.join(unknown)}")
    devices = options.device or ["gpu", "cpu"]
    print(f"| ms | {' | '.join(devices)} |")
    with tempfile.TemporaryDirectory() as folder:
        build = options.build.resolve()
        bench = Bench(build, "", options.data, Path(folder), options.turns, options.threads)
        for name in options.measures or MEASURES:
            times = (MEASURES[name](replace(bench, device=device)) for device in devices)
            print(f"| {name} | {' | '.join(f'{1e3 * t:.1f}' for t in times)} |", flush=True)
    if "gpu" in devices:
        print(f"The driver's own start-up takes {1e3 * time_driver():.0f} ms.")


if __name__ == "__main__":
    main()
