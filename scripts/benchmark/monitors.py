#!/usr/bin/env python3
"""Runs monitors through `tanhctl backtest` beside three usual methods, and prints the results."""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest

ROOT = Path(__file__).resolve().parents[2]
Array = NDArray[np.float64]
Flags = NDArray[np.bool_]
Scorer = Callable[[Array], Array]

TURBINE = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP", "CO", "NOX"]
TURBINE_KEYS = "inputs = AT, AP, AH\nretrain_every = 1d\n"
LEARNED = 2000


@dataclass(frozen=True)
class Case:
    """Rows to learn from, rows to score, and which of those are faulty."""

    healthy: Array
    rows: Array
    truth: Flags
    inputs: int = 0  # The first so many columns.


def read(path: Path, separator: str = ",", columns: range | None = None) -> Array:
    return np.loadtxt(path, delimiter=separator, skiprows=1, usecols=columns)


def skab(data: Path) -> Iterator[Case]:
    for path in sorted(data.glob("skab/*.csv")):
        table = read(path, ";", range(1, 10))
        yield Case(table[:400, :-1], table[400:, :-1], table[400:, -1] > 0)


def tennessee(data: Path) -> Iterator[Case]:
    healthy = read(data / "tennessee/healthy.csv")
    for path in sorted(data.glob("tennessee/run*.csv")):
        table = read(path)
        yield Case(healthy[:, :-1], table[:, :-1], table[:, -1] > 0)


def bent_machine(_: Path) -> Iterator[Case]:
    """Two inputs wander, and six sensors are curved functions of both. In the second half of each
    case, one sensor reads half a standard deviation too high."""
    for faulty in range(6):
        random = np.random.default_rng(faulty)
        walk = np.zeros((3000, 2))
        for row in range(1, len(walk)):
            walk[row] = 0.9 * walk[row - 1] + random.normal(0, 0.44, 2)
        u, v = np.tanh(walk.T / 1.5) * 2
        curves = [u * v, np.sin(2 * u) + v / 2, abs(v) + u / 3, np.cos(u + v), u**2, np.tanh(4 * v)]
        sensors = np.array(curves).T
        sensors = sensors / sensors.std(0) + random.normal(0, 0.03, sensors.shape)
        sensors[2500:, faulty] += 0.5
        table = np.column_stack([u, v, sensors])
        yield Case(table[:2000], table[2000:], np.arange(1000) >= 500, inputs=2)


@dataclass(frozen=True)
class Tanhctl:
    program: str
    folder: Path

    def backtest(self, names: list[str], keys: str, table: Array, *options: str) -> Any:
        """Gives the result, with each scored row under `lines`."""
        (self.folder / "m.ini").write_text(f"[monitor m]\nchannels = *\nstep = 1h\n{keys}")
        self.save("rows.csv", names, table)
        words = ["backtest", "-c", "m.ini", "m", "rows.csv", "--every", "1h", "-o", "out.csv"]
        done = subprocess.run(
            [self.program, "--json", *words, *options],
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            sys.exit(f"tanhctl failed: {done.stdout}")
        with open(self.folder / "out.csv") as file:
            return json.loads(done.stdout) | {"lines": list(csv.DictReader(file))}

    def save(self, name: str, names: list[str], table: Array) -> None:
        np.savetxt(self.folder / name, table, "%.8g", ",", header=",".join(names), comments="")

    def alarms(self, case: Case) -> Flags:
        names = [f"c{i:03}" for i in range(case.rows.shape[1])]
        keys = f"inputs = {', '.join(names[: case.inputs])}\n" if case.inputs else ""
        self.save("healthy.csv", names, case.healthy)
        result = self.backtest(names, keys, case.rows, "--baseline", "healthy.csv")
        return np.array([line["alarm"] == "1" for line in result["lines"]])


def pca_scorer(healthy: Array, lags: int) -> Scorer:
    """Hotelling's T-squared and the squared residual, of the components with 85% of the variance."""
    mean, scale = healthy.mean(0), healthy.std(0) + 1e-9

    def widen(rows: Array) -> Array:
        back = [np.maximum(np.arange(len(rows)) - lag, 0) for lag in range(lags + 1)]
        return np.hstack([(rows[each] - mean) / scale for each in back])

    pca = PCA(0.85).fit(widen(healthy))

    def statistics(rows: Array) -> Array:
        parts = pca.transform(widen(rows))
        rest = widen(rows) - pca.inverse_transform(parts)
        return np.column_stack([(parts**2 / pca.explained_variance_).sum(1), (rest**2).sum(1)])

    limits = np.quantile(statistics(healthy), 0.995, axis=0)
    return lambda rows: np.asarray((statistics(rows) / limits).max(1))


def forest_scorer(healthy: Array) -> Scorer:
    forest = IsolationForest(random_state=0).fit(healthy)
    limit = np.quantile(-forest.score_samples(healthy), 0.995)
    return lambda rows: np.asarray(-forest.score_samples(rows) / limit)


PEERS: dict[str, Callable[[Array], Scorer]] = {
    "PCA": lambda healthy: pca_scorer(healthy, 0),
    "Dynamic PCA": lambda healthy: pca_scorer(healthy, 2),
    "Isolation forest": forest_scorer,
}
THRESHOLDS = [0.9, 0.95, 1, 1.1, 1.3, 1.6, 2, 3, 5]


def debounce(high: Flags) -> Flags:
    """As a monitor does: three high rows raise an alarm, and six others end it."""
    raised, is_open, run = np.zeros(len(high), bool), False, 0
    for row, is_high in enumerate(high):
        run = run + 1 if is_high != is_open else 0
        if run == (6 if is_open else 3):
            is_open, run = not is_open, 0
        raised[row] = is_open
    return raised


def figures(raised: list[Flags], cases: list[Case]) -> tuple[float, float, float]:
    alarm, truth = np.concatenate(raised), np.concatenate([case.truth for case in cases])
    f1 = 2 * (alarm & truth).sum() / (alarm.sum() + truth.sum())
    return float(f1), float(alarm[truth].mean()), float(alarm[~truth].mean())


def compare(tanhctl: Tanhctl, name: str, cases: list[Case], with_peers: bool) -> None:
    """Each peer gets the threshold with the best F1 on these very cases."""
    rows = {"tanhd": figures([tanhctl.alarms(case) for case in cases], cases)}
    for peer, make in PEERS.items() if with_peers else ():
        scores = [make(case.healthy)(case.rows) for case in cases]
        rows[peer] = max(
            figures([debounce(each > threshold) for each in scores], cases)
            for threshold in THRESHOLDS
        )
    for method, (f1, caught, false) in rows.items():
        print(f"| {name} | {method} | {f1:.3f} | {caught:.1%} | {false:.1%} |", flush=True)


def turbine(tanhctl: Tanhctl, data: Path) -> None:
    table = np.vstack([read(data / f"gas_turbine/gt_{year}.csv") for year in (2011, 2012)])
    result = tanhctl.backtest(TURBINE, TURBINE_KEYS, table, "--warm-up", f"{LEARNED}h")
    print(
        f"\nThe turbine: {len(result['alarms'])} alarms in {result['rows']} rows, "
        f"{result['alarm_rows'] / result['rows']:.2%} in alarm, "
        f"{result['unfamiliar_rows']} unfamiliar, {result['seconds']:.0f} s"
    )


def sensor_faults(tanhctl: Tanhctl, data: Path) -> None:
    """Each begins 100 rows after the warm-up."""
    table = read(data / "gas_turbine/gt_2011.csv")
    shapes = {"bias": np.ones(300), "ramp": np.linspace(0, 2, 1000)}
    print("\n| Fault | Sensor | Raised after | In alarm from then | Blamed first |")
    for shape, sizes in shapes.items():
        for sensor in ("GTEP", "TIT", "TAT", "TEY", "CDP"):
            column, rows = TURBINE.index(sensor), table[: LEARNED + 100 + len(sizes)].copy()
            rows[-len(sizes) :, column] += sizes * table[:LEARNED, column].std()
            result = tanhctl.backtest(TURBINE, TURBINE_KEYS, rows, "--warm-up", f"{LEARNED}h")
            raised = np.array([line["alarm"] == "1" for line in result["lines"][100:]])
            if not raised.any():
                print(f"| {shape} | {sensor} | never | | |")
                continue
            delay, blamed = int(raised.argmax()), result["alarms"][-1]["channels"][0]["name"]
            print(f"| {shape} | {sensor} | {delay} | {raised[delay:].mean():.0%} | {blamed} |")


def scaling(tanhctl: Tanhctl, _: Path) -> None:
    """Every sensor is a curved function of four hidden states, so most need a network."""
    print("\n| Channels | A round, in s | A step, in µs |")
    random = np.random.default_rng(0)
    for count, steps in ((50, 100_000), (500, 10_000)):
        names = [f"c{i:03}" for i in range(count)]
        table = np.sin(random.normal(size=(2000 + steps, 4)) @ random.normal(0, 0.7, (4, count)))
        table += random.normal(0, 0.02, table.shape)
        tanhctl.save("healthy.csv", names, table[:2000])
        few, many = (
            tanhctl.backtest(names, "", table[2000:end], "--baseline", "healthy.csv")["seconds"]
            for end in (2001, None)
        )
        print(f"| {count} | {few:.1f} | {(many - few) / steps * 1e6:.0f} |", flush=True)


def main() -> None:
    tasks = {"skab": skab, "tennessee": tennessee, "bent": bent_machine}
    studies = {"turbine": turbine, "faults": sensor_faults, "scaling": scaling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(tasks | studies)}; by default all")
    parser.add_argument("--tanhctl", type=Path, default=ROOT / "build/bin/tanhctl")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(tasks) - set(studies):
        parser.error(f"no part {', '.join(unknown)}")
    print("| Task | Method | F1 | Caught | False |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        tanhctl = Tanhctl(str(options.tanhctl.resolve()), Path(folder))
        for part in options.parts or [*tasks, *studies]:
            if part in tasks:
                compare(tanhctl, part, list(tasks[part](options.data)), not options.no_peers)
            else:
                studies[part](tanhctl, options.data)


if __name__ == "__main__":
    main()
