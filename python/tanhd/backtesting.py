"""Backtests of pandas tables. `tanhctl backtest` does the work, on files in a temporary folder."""

from __future__ import annotations

import csv
import html
import json
import re
import subprocess
import tempfile
import warnings
from datetime import timedelta
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np
import pandas as pd

from . import ini
from .connection import Message, PathLike, checked
from .errors import NotInstalled, SystemFailure, TanhdWarning
from .names import name_key
from .optional import native_file
from .tables import Table, localize, to_table

_TRAINING_KEYS = ("device", "precision", "threads", "gpu_share")
_CHANNEL_KEYS = {"target", "inputs", "known", "channels"}
_CHUNK_ROWS = 10_000
_FEW_WORDS = 12
_GAP_WORD = re.compile(r"n/?a|n\.a\.|<na>|#n/?a|nan|nat|null", re.IGNORECASE)  # To tanhctl.
_MANY_ROUNDS = 2000  # Some minutes on a CPU.
_CANNOT_LOAD = 127  # The exit status of a program that lacks a shared library.


def _times(texts: pd.Series[Any], zone: str) -> pd.Series[Any]:
    times = np.array([t[:-1] if isinstance(t, str) else "NaT" for t in texts], "datetime64[ns]")
    return pd.Series(pd.DatetimeIndex(times).tz_localize("UTC").tz_convert(zone), texts.index)


def _records(records: list[Message], columns: Sequence[str], zone: str) -> pd.DataFrame:
    """A table that has these columns first, even if it has no rows."""
    frame = pd.json_normalize(records)
    frame = frame.reindex(columns=[*columns, *(name for name in frame if name not in columns)])
    for name in {"time", "from", "to"} & set(frame):
        frame[name] = _times(frame[name], zone)
    return frame.rename(columns={"from": "start", "to": "end"})


def _unguarded(texts: pd.Series[Any]) -> pd.Series[Any]:
    """tanhctl puts an apostrophe before text that a spreadsheet would take for a formula."""
    return texts.str.replace(r"^'(?=[ ']*[-+=@])", "", regex=True)


def _read_predictions(
    path: Path, result: Message, categories: Mapping[str, Sequence[Any]], zone: str
) -> pd.DataFrame:
    classifies = "accuracy" in result
    texts = ["target", "channel", *(["actual", "predicted"] if classifies else [])]
    frame = pd.read_csv(path, dtype=object, keep_default_na=False, na_values=[""])
    for name in frame.columns[1:]:
        kind = {"alarm": int, "horizon": int}.get(name, float)
        frame[name] = _unguarded(frame[name]) if name in texts else frame[name].astype(kind)
    if classifies:
        [target] = result["targets"]
        by_key = {name_key(name): values for name, values in categories.items()}
        classes = {ini.word(each): each for each in by_key.get(name_key(target), ())}
        for name in ("actual", "predicted"):
            frame[name] = frame[name].map(lambda word: classes.get(word, word))
        frame = frame.drop(columns=["low", "high"])
    if "alarm" in frame:
        frame["alarm"] = frame["alarm"].astype(bool)
    return frame.assign(time=_times(frame["time"], zone)).set_index("time")


class Backtest:
    """What backtest() found. In a notebook, it shows as its report.

    `raw` has every field of `tanhctl --json backtest`, and `html` is the report's page. The other
    attributes are pandas tables, which docs/python.md describes.
    """

    def __init__(self, raw: Message, predictions: pd.DataFrame, page: str, zone: str) -> None:
        self.raw, self.html, self.predictions = raw, page, predictions
        targets: dict[str, Message] = raw.get("targets", {})
        if targets:
            apart = ("curve", "importance", "importance_by_delay")
            figures = {t: {k: v for k, v in targets[t].items() if k not in apart} for t in targets}
        else:
            shown = ("rows", "alarm_rows", "unfamiliar_rows", "f1", "caught", "false_alarm_rate")
            figures = {raw["model"]: {key: raw[key] for key in shown if key in raw}}
        self.scores = pd.json_normalize(list(figures.values())).set_axis(list(figures))
        points = [{"target": t, **point} for t in targets for point in targets[t].get("curve", ())]
        self.curve = _records(points, ["target", "horizon"], zone)
        self.importance = pd.DataFrame({t: targets[t].get("importance", {}) for t in targets})
        self.rounds = _records(raw["history"], ["time", "cause", "verdict", "reason"], zone)
        self.events = _records(raw.get("events", []), ["time", "event", "target"], zone)
        self.alarms = _records(raw.get("alarms", []), ["alarm", "from", "to", "score"], zone)
        self.faults = _records(raw.get("faults", []), ["from", "to", "delay"], zone)

    def save(self, path: PathLike) -> None:
        """Writes the report, a page that needs no network."""
        Path(path).write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        heading = "Backtest of {model}: {rows} rows from {from} to {to}, in {rounds} rounds"
        lines = [heading.format_map(self.raw), f"back end: {self.raw['backend']}"]
        lines += ["not {backend}: {reason}".format_map(each) for each in self.raw["passed_over"]]
        return "\n".join([*lines, str(self.scores)])

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles and the notebook's leave each other alone.
        return (
            f'<iframe sandbox title="Backtest" srcdoc="{html.escape(self.html)}" '
            'style="width:100%;height:50em;border:0;resize:vertical"></iframe>'
        )


def _write_table(path: Path, table: Table, time_column: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([time_column, *table.columns])
        for first in range(0, len(table.times), _CHUNK_ROWS):
            rows = slice(first, first + _CHUNK_ROWS)
            cells = (table.cells(name, rows, "") for name in table.columns)
            writer.writerows(zip(table.time_texts(rows), *cells))


def _write_marks(path: Path, marks: pd.DataFrame, zone: str | None) -> None:
    marks = marks.rename(columns={"start": "from", "end": "to"}).reset_index(drop=True)
    for name in {"from", "to"} & set(marks):
        given = marks[name].dropna()
        times = localize(pd.DatetimeIndex(given), zone if len(given) else "UTC")
        marks[name] = pd.Series([time.isoformat() for time in times], given.index, object)
    marks.to_csv(path, index=False)


def _is_text(table: Table, name: str) -> bool:
    """Many different texts that are mostly numbers are readings, and tanhctl reads them as such."""
    if pd.api.types.infer_dtype(table.columns[name], skipna=True) != "string":
        return False
    words = pd.Series(list(table.words(name)))
    return len(words) <= _FEW_WORDS or bool(
        pd.to_numeric(words, errors="coerce").isna().mean() > 0.5
    )


def _find_categories(table: Table, targets: Sequence[str]) -> dict[str, Sequence[Any]]:
    """Of the columns of the type category or of text that can have some, and of a flag as target."""
    found: dict[str, Sequence[Any]] = {}
    for name in table.columns:
        if name in table.categories:
            found[name] = table.categories[name]
        elif name in table.flags and name_key(name) in map(name_key, targets):
            found[name] = [False, True]
        elif _is_text(table, name):
            spellings = {name_key(word): word for word in sorted(table.words(name))}
            found[name] = sorted(spellings.values())
    return {
        name: values
        for name, values in found.items()
        if len(values) > 1 and not any(ini.has_control_character(str(each)) for each in values)
    }


def _default_inputs(
    table: Table, others: Sequence[str], categories: Mapping[str, Sequence[Any]]
) -> list[str]:
    names = [name for name in table.columns if name_key(name) not in map(name_key, others)]
    useless = [
        name
        for name in names
        if pd.isna(table.columns[name]).all() or (name not in categories and _is_text(table, name))
    ]
    if useless:
        remark = f"{useless} are no inputs, as they hold nothing, one word or free text"
        warnings.warn(remark, TanhdWarning, stacklevel=4)
    return [name for name in names if name not in useless]


def _check_categories(categories: Mapping[str, Sequence[Any]], keys: Mapping[str, Any]) -> None:
    used = {name_key(name) for key in _CHANNEL_KEYS for name in keys.get(key, ())}
    for name, values in categories.items():
        gap = next((each for each in values if _GAP_WORD.fullmatch(str(each))), None)
        if gap is not None and name_key(name) in used:
            raise ValueError(
                f'"{gap}" under {name} would be read as no value; rename that category, or '
                "replace it with NaN"
            )


def _configuration(
    table: Table,
    model: str,
    keys: dict[str, Any],
    categories: Mapping[str, Sequence[Any]],
    truth: str | None,
) -> str:
    """That of the model or monitor which the keys describe."""
    is_monitor = "channels" in keys
    if not is_monitor and "inputs" not in keys:
        others = [*keys["target"], *keys.get("known", ())]
        keys["inputs"] = _default_inputs(table, others, categories)
    _check_categories(categories, keys)
    if is_monitor and truth in keys["channels"]:
        raise ValueError(f'"{truth}" is the truth, so the monitor may not watch it')
    keys.setdefault("step", ini.usual_step(table.times))
    if keys["step"] is None:
        raise ValueError('the rows are unevenly spaced; give the model\'s step, as in step="1m"')
    hours = (table.times[-1] - table.times[0]) / np.timedelta64(1, "h")
    if "retrain_every" not in keys and min(hours, len(table.times)) > _MANY_ROUNDS:
        warnings.warn(
            "by default there is a round for each hour, which will take long; "
            'retrain_every="7d" makes fewer',
            TanhdWarning,
            stacklevel=3,
        )
    training = {key: keys.pop(key, None) for key in _TRAINING_KEYS}
    return (
        ini.section("training", None, training)
        + ini.category_sections(categories)
        + ini.section("monitor" if is_monitor else "model", model, keys)
    )


def _run(arguments: list[str], folder: Path) -> Message:
    program = native_file("bin", "tanhctl")
    try:
        ended = subprocess.run(
            [program, "--json", "backtest", *arguments],
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    except OSError as cause:
        raise NotInstalled(
            f"backtest() needs the program tanhctl, which cannot be run: {cause}; install the "
            "daemon's package, or install tanhd with pip from its source"
        ) from cause
    if not ended.stdout:
        kind = NotInstalled if ended.returncode == _CANNOT_LOAD else SystemFailure
        raise kind(f"tanhctl ended with status {ended.returncode}: {ended.stderr.strip()}")
    result = checked(json.loads(ended.stdout))
    for file in result["files"]:
        if file["status_words"]:
            remark = f"{file['status_words']} words in columns of numbers were taken as gaps"
            warnings.warn(remark, TanhdWarning, stacklevel=3)
    return result


def backtest(
    frame: pd.DataFrame,
    target: str | Sequence[str] | None = None,
    *,
    warm_up: str | timedelta | None = None,
    label_delay: str | timedelta | None = None,
    config: PathLike | None = None,
    model: str | None = None,
    categories: Mapping[str, Sequence[Any]] | None = None,
    marks: pd.DataFrame | None = None,
    truth: str | None = None,
    baseline: pd.DataFrame | None = None,
    time: str | None = None,
    zone: str | None = None,
    **keys: Any,
) -> Backtest:
    """Replays a table through the daemon's own code, and scores its predictions.

    Say what to test in one of three ways. Further keywords are keys of the model or monitor.

        backtest(frame, "NOX", retrain_every="30d")       # from all other columns, or `inputs`
        backtest(frame, channels=["flow", "pressure"])    # a monitor
        backtest(frame, config="tanhd.ini", model="nox")

    `warm_up` is by default the first quarter of the table's span. `label_delay`, `marks`, `truth`
    and `baseline` are as for `tanhctl backtest`, and `time` and `zone` as for write_frame().
    """
    keys = {key: value for key, value in {"target": target, **keys}.items() if value is not None}
    for key in _CHANNEL_KEYS & set(keys):
        keys[key] = [str(v) for v in ([keys[key]] if np.isscalar(keys[key]) else keys[key])]
    if config is None and not keys.keys() & {"target", "channels"}:
        raise ValueError("give a target to predict, the channels of a monitor, or config and model")
    if config is not None and (model is None or categories):
        raise ValueError("config needs the name of a model, and has the categories itself")
    table = to_table(frame, time, zone)
    if len(table.times) < 2:
        raise ValueError("the table has too few rows to replay")
    categories = {**_find_categories(table, keys.get("target", ())), **(categories or {})}
    if warm_up is None and baseline is None:
        warm_up = (table.times[-1] - table.times[0]).astype("timedelta64[us]").item() // 4
    time_column = "time"
    while name_key(time_column) in map(name_key, table.columns):
        time_column += "_"

    with tempfile.TemporaryDirectory(prefix="tanhd-") as made:
        folder = Path(made)
        _write_table(folder / "frame", table, time_column)
        options = {"time": time_column, "name": "none", "quality": "none", "decimal": "point"}
        options.update(output="predictions", report="report")
        if config is None:
            model = model or (keys["target"][0] if "target" in keys else "monitor")
            if "target" in keys:  # For the calendar. A zone's name is `zone` in pytz.
                keys["zone"] = zone or getattr(table.zone, "key", getattr(table.zone, "zone", None))
            text = _configuration(table, model, keys, categories, truth)
            (folder / "keys").write_text(text, encoding="utf-8")
            options["config"], keys = "keys", {}
        else:
            options["config"] = str(Path(config).absolute())
        if baseline is not None:
            _write_table(folder / "baseline", to_table(baseline, time, zone), time_column)
            options["baseline"] = "baseline"
        if marks is not None:
            _write_marks(folder / "marks", marks, zone)
            options["marks"] = "marks"
        given = {**options, "warm-up": warm_up, "label-delay": label_delay, "truth": truth}
        arguments = [f"--{k}={ini.value_text(v)}" for k, v in given.items() if v is not None]
        arguments += [f"--set={key}={ini.value_text(value)}" for key, value in keys.items()]
        result = _run([*arguments, "--", str(model), "frame"], folder)

        shown_zone = zone or table.zone or "UTC"
        predictions = _read_predictions(folder / "predictions", result, categories, shown_zone)
        page = (folder / "report").read_text(encoding="utf-8")
    return Backtest({**result, "output": None, "report": None}, predictions, page, shown_zone)
