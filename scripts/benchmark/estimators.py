#!/usr/bin/env python3
"""Times tanhd.Regressor beside MLPRegressor and LightGBM on one core, and prints their errors.

It needs `pip install ".[all]" lightgbm`. docs/accuracy.md says where the data come from.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from numpy.typing import NDArray
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tasks import NOX, PLANT, Task
from threadpoolctl import threadpool_limits

import tanhd

Array = NDArray[np.float64]

LEARNED_PART = 0.8
# The plant's rows were published shuffled, so they have no order to keep.
SPLITS = [(NOX, "shuffled"), (NOX, "in time order"), (PLANT, "shuffled")]


def contenders(seed: int) -> Iterator[tuple[str, Any]]:
    """Each has its defaults, but for what its name says."""
    own: dict[str, Any] = {"seed": seed, "device": "cpu", "threads": 1}
    yield "`Regressor()`", tanhd.Regressor(**own)
    yield "`Regressor(members=2)`", tanhd.Regressor(members=2, **own)
    yield "`Regressor(steps=16000)`", tanhd.Regressor(steps=16000, **own)
    network = make_pipeline(StandardScaler(), MLPRegressor(random_state=seed))
    scaled = TransformedTargetRegressor(network, transformer=StandardScaler())
    yield "`MLPRegressor`, inputs scaled", network
    yield "`MLPRegressor`, target scaled too", scaled
    yield "LightGBM", LGBMRegressor(random_state=seed, n_jobs=1, verbose=-1)


def load(task: Task, data: Path) -> tuple[Array, Array]:
    frame = pd.concat(pd.read_csv(data / name).rename(columns=str.strip) for name in task.files)
    return frame[task.inputs].to_numpy(float), frame[task.target].to_numpy(float)


def measure(model: Any, x: Array, y: Array, order: Any) -> list[float]:
    """The processor's seconds to fit, the two errors on the other rows, and their coverage."""
    learned, unseen = np.split(order, [int(LEARNED_PART * len(order))])
    rows, labels = x[learned], y[learned]
    start = time.process_time()
    model.fit(rows, labels)
    seconds = time.process_time() - start
    errors = model.predict(x[unseen]) - y[unseen]
    coverage = np.nan
    if isinstance(model, tanhd.Regressor):
        low, high = model.predict_interval(x[unseen])
        coverage = float(np.mean((low <= y[unseen]) & (y[unseen] <= high)))
    return [seconds, np.abs(errors).mean(), np.sqrt(np.square(errors).mean()), coverage]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", tanhd.TanhdWarning)
    for task, split in SPLITS:
        x, y = load(task, arguments.data)
        figures: dict[str, list[list[float]]] = {}
        for seed in range(arguments.seeds):
            shuffled = np.random.default_rng(seed).permutation(len(y))
            order = shuffled if split == "shuffled" else np.arange(len(y))
            for name, model in contenders(seed):
                figures.setdefault(name, []).append(measure(model, x, y, order))
        print(f"\n| {task.name}, {split} | Seconds | MAE | RMSE | Within the interval |")
        print("|---|---|---|---|---|")
        for name, runs in figures.items():
            seconds, mae, rmse, coverage = np.mean(runs, axis=0)
            within = "" if np.isnan(coverage) else f"{coverage:.1%}"
            print(f"| {name} | {seconds:.3g} | {mae:.2f} | {rmse:.2f} | {within} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
