"""Uses each part of the installed package, as a user's program would. Its argument is a tanhd."""

import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd  # type: ignore[import-untyped]

import tanhd


def connect(socket: Path, process: "subprocess.Popen[bytes]") -> tanhd.Client:
    while True:
        try:
            return tanhd.Client(socket)
        except tanhd.Unreachable:
            assert process.poll() is None, "tanhd did not start"
            time.sleep(0.01)


assert tanhd.__version__[0].isdigit()
assert Path(sys.prefix) in Path(tanhd.__file__).parents, tanhd.__file__

index = pd.date_range("2001-01-01", periods=400, freq="60min", tz="UTC")
frame = pd.DataFrame(np.random.default_rng(0).uniform(-2, 2, (400, 2)), index, ["a", "b"])
frame["y"] = np.sin(frame["a"]) + frame["b"]

model = pickle.loads(pickle.dumps(tanhd.Regressor(device="cpu").fit(frame[["a", "b"]], frame["y"])))
[expected] = model.predict(pd.DataFrame({"a": [1], "b": [0.5]}))
assert abs(expected - np.sin(1) - 0.5) < 0.05
classifier = tanhd.Classifier(device="cpu").fit(frame[["a", "b"]], frame["y"] > 0)
assert classifier.score(frame[["a", "b"]], frame["y"] > 0) > 0.95

result = tanhd.backtest(frame, "y", retrain_every="5d", steps=400)
assert result.scores.loc["y", "mae"] < 0.1 and "<svg" in result.html

with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    config, socket = Path(folder, "tanhd.ini"), Path(folder, "tanhd.sock")
    config.write_text(
        "[daemon]\nstate = .\nsocket = tanhd.sock\n[model y]\ninputs = a, b\ntarget = y\nstep = 1h\n"
    )
    with subprocess.Popen([sys.argv[1], "-c", config], stderr=subprocess.DEVNULL) as process:
        try:
            with connect(socket, process) as daemon:
                daemon.pause()
                assert daemon.write_frame(frame) == frame.size
                assert (daemon.read_frame() == frame).all(axis=None)
                assert daemon.adopt("y", model.export()).promoted
                version: int = daemon.status().models["y"].version
                [row] = daemon.predict_rows("y", [[1, 0.5]], version=version).rows
                assert abs(row["y"].value - expected) < 1e-5
        finally:
            process.terminate()
