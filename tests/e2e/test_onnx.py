"""Exported ONNX files, run by ONNX Runtime, against the daemon's own predictions."""

import json
import math
import re
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import HOUR, QUICK_MODEL, ROOT, START, plant_values, run, write_table

# All are in TensorRT's table of supported operators.
OPERATORS = {"Gemm", "Add", "Sub", "Mul", "Div", "Min", "Max", "Softmax", "Identity"}
OPERATORS |= {"Tanh", "Relu", "Sigmoid", "Conv", "BatchNormalization", "Reshape", "Transpose"}

QUICK = "step = 1h\nsteps = 100\n"
CLASSES = "[channel mode]\ncategories = low, mittel, höch\n"
MODELS = {
    "regression": "inputs = a, b, pressure, constant\ntarget = y\n",
    "two targets": "inputs = a, b, mode\ntarget = y, pressure\nmembers = 2\n",
    "forecast": "inputs = a\ntarget = wave\nlags = 0-3\ntarget_lags = 0-23\nhorizon = 2h\n"
    "calendar = day\nmembers = 2\n",
    "classes": "inputs = a, b\ntarget = mode\nmembers = 3\n",
    "plain": "inputs = a, b\ntarget = y\nrecipe = plain\n"
    "layers = dense(9, relu), dense(130, sigmoid), dense(5), dense(1)\n",
    "branched classes": "inputs = a, b\ntarget = mode\nmembers = 2\n"
    "layers = dense(3, tanh), batchnorm, add(dense(3), (softmax, dense(3))), softmax\n",
    "series": "inputs = a, b, wave\ntarget = y\nlags = 0-6\nmembers = 2\n"
    "layers = series, conv(3, 4, tanh), batchnorm, flatten, dense(1)\n",
    "image": "inputs = a, b, wave\ntarget = y\nlags = 0-7\nmembers = 2\n"
    "layers = reshape(3, 4, 2), conv(2x3, 5, relu), flatten, dense(1)\n",
}


def readings(count=150):
    rows = []
    for i in range(count):
        values = plant_values(i)
        values["pressure"] = 1013.25 + 20 * math.sin(i / 7) + values["b"]
        values["wave"] = 50 + 9 * math.sin(i / 20) + 0.01 * values["b"]
        values["mode"] = ["low", "mittel", "höch"][int(values["b"] * 3)]
        rows.append({"time": START + i * HOUR, **values, "constant": 0.1})
    return rows


def open_checked(path):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert {node.op_type for node in model.graph.node} <= OPERATORS
    shapes = {node.input[1] for node in model.graph.node if node.op_type == "Reshape"}
    numbers = [tensor for tensor in model.graph.initializer if tensor.name not in shapes]
    assert {tensor.data_type for tensor in numbers} == {onnx.TensorProto.FLOAT}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def with_rows_out_of_range(features):
    """Just outside the learned range, where only the networks are clamped, and far outside."""
    middle = features.mean(axis=0)
    return np.float32([*features, *(middle + (features - middle) * 2), middle + 1e4, middle - 1e4])


@pytest.mark.parametrize("kind", MODELS)
def test_onnx_runtime_agrees_with_predict(start_daemon, tmp_path, kind):
    daemon = start_daemon(f"{CLASSES}[model m]\n{QUICK}{MODELS[kind]}")
    table = write_table(tmp_path / "table.csv", readings())
    daemon.ctl("import", table)
    daemon.wait_for_version("m")
    path = tmp_path / "m.onnx"
    exported = daemon.ctl("--json", "export", "m", "-o", path)
    assert json.loads(exported.stdout)["bytes"] == path.stat().st_size and not exported.stderr

    seen = daemon.ctl_json("rows", "-c", daemon.config, "m", table)
    features = with_rows_out_of_range(np.array([row["features"] for row in seen["rows"]]))
    session = open_checked(path)
    notes = session.get_modelmeta().custom_metadata_map
    assert json.loads(notes["features"]) == seen["features"]
    names = json.loads(notes["outputs"])
    outputs = session.run(None, {"features": features})
    served = daemon.client.ok("predict", model="m", rows=features.tolist())["rows"]

    if "classes" in kind:
        assert names == ["low", "mittel", "höch"]
        wanted = [[[row["mode"]["probabilities"][name] for name in names] for row in served]]
        ranges = 1
    else:
        parts = ["value", "low", "high"]
        wanted = [[[row[name][part] for name in names] for row in served] for part in parts]
        ranges = np.ptp([row["labels"] for row in seen["rows"]], axis=0)
    assert np.shape(outputs) == np.shape(wanted)
    assert np.max(np.abs(np.subtract(outputs, wanted)) / ranges) <= 1e-5


def fit(folder, change, **options):
    """Saves a model of y from a and b, after `change` has had its way with each row."""
    (folder / "tanhd.ini").write_text(QUICK_MODEL)
    table = write_table(folder / "table.csv", [{**row, **change(row)} for row in readings(60)])
    return run(
        "tanhctl", "fit", "-c", "tanhd.ini", "y", table, "-o", "y.onnx", cwd=folder, **options
    )


def test_a_column_that_float32_blurs_gets_a_warning(tmp_path):
    remarks = fit(tmp_path, lambda row: {"b": row["b"] + 1e5, "y": row["y"] + 1e6}).stderr
    assert re.findall(r"float32, which rounds (\w+)", remarks) == ["b", "y"]
    open_checked(tmp_path / "y.onnx")


@pytest.mark.parametrize("column, factor", [("a", 1e60), ("a", 1e-60), ("y", 1e60)])
def test_numbers_beyond_float32_are_refused(tmp_path, column, factor):
    result = fit(tmp_path, lambda row: {column: row[column] * factor}, status=1)
    assert "beyond the range of float32" in result.stderr
    assert not (tmp_path / "y.onnx").exists()


def test_the_manuals_lines_run_a_file_from_fit(tmp_path):
    inputs = ["a", "b", "pressure", "wave", "constant"]
    (tmp_path / "tanhd.ini").write_text(QUICK_MODEL.replace("a, b", ", ".join(inputs)))
    table = write_table(tmp_path / "table.csv", readings(60))
    run("tanhctl", "fit", "-c", "tanhd.ini", "y", table, "-o", "nox.onnx", cwd=tmp_path)
    page = (ROOT / "docs" / "model-file.md").read_text().partition("## ONNX")[2]
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    names, value = printed.splitlines()
    assert json.loads(names) == inputs and math.isfinite(float(value.strip("[]")))
