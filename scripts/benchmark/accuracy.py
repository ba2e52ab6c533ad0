#!/usr/bin/env python3
"""Runs `tanhctl backtest` and its peers on the same rows, and prints their errors as a table."""

import argparse
import sys
import warnings
from datetime import datetime
from pathlib import Path

import numpy as np
from learners import Array, Learner, batch_peers, online_peers
from tasks import NOX, TASKS, Report, Tanhctl, Task

ROOT = Path(__file__).resolve().parents[2]
BASELINES = {
    "last_label": "The last known label",
    "persistence": "The present value",
    "seasonal": "The same time a day or a week before",
    "mean": "The window's mean or majority",
    "majority": "The window's mean or majority",
}


def minutes_of(time: str) -> float:
    return datetime.fromisoformat(time.replace("Z", "+00:00")).timestamp() / 60


class Rows:
    """What `tanhctl rows` gives. A forecast's label is its change from the present value."""

    def __init__(self, task: Task, report: Report) -> None:
        rows = report["rows"]
        self.times: Array = np.array([minutes_of(row["time"]) for row in rows])
        self.x: Array = np.array([row["features"] for row in rows], dtype=np.float64)
        self.y: Array = np.array([float(row["labels"][0]) for row in rows])
        if task.horizon:
            self.y -= self.x[:, report["features"].index(task.target)]


def replay(task: Task, rows: Rows, learner: Learner, start: float, every: float) -> float:
    """The mean absolute error or the share of wrong classes, with labels given at each round."""
    rounds = np.arange(start, rows.times[-1] + every + 1, every)
    firsts = np.searchsorted(rows.times, rounds)
    knowns = np.searchsorted(rows.times + task.horizon, rounds)
    learned, errors = 0, []
    for first, end, known in zip(firsts, firsts[1:], knowns, strict=False):
        if first == end:
            continue
        oldest = max(0, known - task.window)
        if known > learned:
            learner.learn(rows.x[oldest:known], rows.y[oldest:known], known - learned)
        learned = known
        misses = np.abs(learner.predict(rows.x[first:end]) - rows.y[first:end])
        errors.append(misses > 0 if task.categories else misses)
    return float(np.concatenate(errors).mean())


def measure(
    tanhctl: Tanhctl, task: Task, prompt_labels: bool, options: argparse.Namespace
) -> dict[str, str]:
    classes = len(task.categories.split(",")) if task.categories else 0
    metric = "accuracy" if classes else "mae"

    def show(score: float) -> str:
        if classes:
            return f"{score:.1%}"
        return f"{score:,.0f}" if score >= 100 else f"{score:#.3g}"

    ours = tanhctl.backtest(task, prompt_labels)
    column = {"tanhd": show(ours[metric])}
    if options.auto:
        automatic = tanhctl.backtest(task.with_auto_features(), prompt_labels)
        column["tanhd, features = auto"] = show(automatic[metric])
    rows = Rows(task, tanhctl.run("rows", task))
    peers = ({} if prompt_labels else batch_peers(bool(classes))) | online_peers(classes)
    every = task.step if prompt_labels else task.retrain_every
    for name, learners in peers.items():
        if options.no_peers or options.peer.lower() not in name.lower():
            continue
        print(f"{task.name}: {name}", file=sys.stderr)
        error = min(replay(task, rows, each, minutes_of(ours["from"]), every) for each in learners)
        column[name] = show(1 - error if classes else error)
    column |= {BASELINES[name]: show(score) for name, score in ours["baselines"].items()}
    if not classes:
        column["Labels within tanhd's 90% interval"] = f"{ours['coverage']:.1%}"
    column["tanhd's seconds"] = f"{ours['seconds']:.1f} on {ours['backend']}"
    return column


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; by default all")
    parser.add_argument("--tanhctl", default=str(ROOT / "build/bin/tanhctl"))
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--peer", default="", help="run only the peers with this in their name")
    parser.add_argument(
        "--auto", action="store_true", help="also run tanhd with features = auto and no lags"
    )
    options = parser.parse_intermixed_args()
    if unknown := set(options.tasks) - set(TASKS):
        parser.error(f"no task {', '.join(unknown)}")
    warnings.filterwarnings("ignore", message=".*converged.*")

    tanhctl = Tanhctl(options.tanhctl, options.data)
    runs = {name: (TASKS[name], False) for name in options.tasks or TASKS}
    if NOX.name in runs:
        runs["nox, labels at once"] = (NOX, True)
    columns = [measure(tanhctl, *run, options) for run in runs.values()]
    print(f"| | {' | '.join(runs)} |\n" + "|---" * (len(runs) + 1) + "|")
    for name in dict.fromkeys(name for column in columns for name in column):
        print(f"| {name} | {' | '.join(column.get(name, '–') for column in columns)} |")


if __name__ == "__main__":
    main()
