"""The accuracy tasks, and tanhctl run on them. docs/accuracy.md says where the files come from."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

Report = dict[str, Any]


@dataclass(frozen=True)
class Task:
    name: str
    files: list[str]
    inputs: list[str]
    target: str
    step: float  # All times are in minutes.
    window: int
    retrain_every: int
    warm_up: int
    horizon: int = 0
    target_lags: str = "none"
    calendar: str = "none"
    categories: str = ""
    features: str = ""
    has_times: bool = True

    def with_auto_features(self) -> "Task":
        """The task with no features chosen by hand."""
        return replace(self, target_lags="", calendar="", features="auto")

    def table_arguments(self, data: Path) -> list[str]:
        timing = [] if self.has_times else ["--every", f"{self.step}m"]
        return [*(str(data / name) for name in self.files), *timing]

    def config(self) -> str:
        keys = {
            "inputs": ", ".join(self.inputs),
            "target": self.target,
            "step": f"{self.step * 60:.0f}s",
            "window": self.window,
            "retrain_every": f"{self.retrain_every}m",
            "horizon": f"{self.horizon}m",
            "target_lags": self.target_lags,
            "calendar": self.calendar,
            "features": self.features,
            "on_drift": "report",
        }
        lines = [f"[model {self.name}]", *(f"{k} = {v}" for k, v in keys.items() if v != "")]
        if self.categories:
            lines += [f"[channel {self.target}]", f"categories = {self.categories}"]
        return "\n".join(lines) + "\n"


HOUR = 60
DAY = 24 * HOUR

NOX = Task(
    "nox",
    [f"gas_turbine/gt_{year}.csv" for year in range(2011, 2016)],
    ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP"],
    "NOX",
    step=HOUR,
    window=4000,
    retrain_every=1000 * HOUR,
    warm_up=2000 * HOUR,
    has_times=False,
)
ROOM = Task(
    "room",
    ["sml2010/NEW-DATA-1.T15.txt", "sml2010/NEW-DATA-2.T15.txt"],
    [
        *(
            f"{number}:Meteo_Exterior_{name}"
            for number, name in enumerate(
                ["Viento", "Sol_Oest", "Sol_Est", "Sol_Sud", "Piranometro"], 14
            )
        ),
        "22:Temperature_Exterior_Sensor",
    ],
    "3:Temperature_Comedor_Sensor",
    step=15,
    window=2000,
    retrain_every=DAY,
    warm_up=7 * DAY,
    horizon=3 * HOUR,
    target_lags="0, 1, 2, 4",
    calendar="day",
)
LOAD = Task(
    "load",
    ["tetouan/tetouan.csv"],
    ["Temperature", "Humidity"],
    "Zone 1 Power Consumption",
    step=10,
    window=4032,
    retrain_every=10 * DAY,
    warm_up=28 * DAY,
    horizon=HOUR,
    target_lags="0, 1, 2, 6, 138, 144",
    calendar="day",
)
OCCUPANCY = Task(
    "occupancy",
    [f"occupancy/data{part}.txt" for part in ("test", "training", "test2")],
    ["Temperature", "Humidity", "Light", "CO2", "HumidityRatio"],
    "Occupancy",
    step=1,
    window=5000,
    retrain_every=12 * HOUR,
    warm_up=2665,
    categories="0, 1",
)
PEOPLE = Task(
    "people",
    ["people/people.csv"],
    [
        *(f"{kind}{number}" for kind in ("temp", "light", "sound") for number in range(1, 5)),
        *("co2", "co2_slope", "pir1", "pir2"),
    ],
    "people",
    step=0.5,
    window=20000,
    retrain_every=8 * HOUR,
    warm_up=12 * HOUR,
    categories="0, 1, 2, 3",
)
PLANT = Task(
    "plant",
    ["power_plant/ccpp.csv"],
    ["AT", "V", "AP", "RH"],
    "EP",
    step=HOUR,
    window=4000,
    retrain_every=400 * HOUR,
    warm_up=1000 * HOUR,
    has_times=False,
)
TASKS = {task.name: task for task in (NOX, ROOM, LOAD, OCCUPANCY, PEOPLE, PLANT)}


@dataclass(frozen=True)
class Tanhctl:
    program: str
    data: Path

    def run(self, command: str, task: Task, *options: str) -> Report:
        with tempfile.NamedTemporaryFile("w", suffix=".ini") as config:
            config.write(task.config())
            config.flush()
            tables = task.table_arguments(self.data)
            words = [command, "-c", config.name, task.name, *tables, *options]
            done = subprocess.run(
                [self.program, "--json", *words], capture_output=True, text=True, check=False
            )
        if done.returncode != 0:
            sys.exit(f"tanhctl {command} failed on {task.name}: {done.stdout}{done.stderr}")
        report: Report = json.loads(done.stdout)
        return report

    def backtest(self, task: Task, prompt_labels: bool) -> Report:
        delay = ["--label-delay", "0s"] if prompt_labels else []
        return self.run("backtest", task, "--warm-up", f"{task.warm_up}m", *delay)
