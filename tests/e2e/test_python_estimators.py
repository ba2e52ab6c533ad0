"""tanhd.Regressor and tanhd.Classifier, and their files in a real daemon."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from harness import BIN, DEADLINE_SECONDS, QUICK_MODEL, ROOT, plant_values, wait_until
from manual import skip_if_sanitized
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks
from test_gpu_failures import STANDINS, Stack

import tanhd

pytestmark = pytest.mark.filterwarnings("error::tanhd.TanhdWarning")

QUICK = {"steps": 300, "members": 2, "device": "cpu"}
EXPECTED_BACKEND = os.environ.get("TANHD_EXPECT_BACKEND", "")


@pytest.fixture(autouse=True)
def library():
    skip_if_sanitized()


@pytest.fixture
def plant():
    index = pd.date_range("2001-01-01", periods=300, freq="60min", tz="UTC")
    return pd.DataFrame(map(plant_values, range(300)), index)


def run_python(program, **env):
    return subprocess.run(
        [sys.executable, "-c", program],
        env={"PYTHONPATH": str(ROOT / "python"), **env},
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
        check=False,
    )


def served(client, model, rows, field="value"):
    return [[getattr(o, field) for o in r.values()] for r in client.predict_rows(model, rows).rows]


@pytest.mark.parametrize("name", ["Regressor", "Classifier"])
def test_every_check_of_scikit_learn_passes_with_the_defaults(name):
    warnings.simplefilter("ignore", tanhd.TanhdWarning)
    estimator = getattr(tanhd, name)()
    estimator_checks.check_estimator(estimator)
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)


def test_a_fit_is_the_daemons_first_round(daemon, plant):
    model = tanhd.Regressor(**{**QUICK, "device": "auto" if EXPECTED_BACKEND else "cpu"})
    X = plant[["a", "b"]]
    model.fit(X, plant["y"])
    with daemon.python() as client:
        client.write_frame(plant)
        daemon.wait_for_version("y")
        assert np.allclose(served(client, "y", X), model.predict(X)[:, None], 0, 1e-5)
        assert np.allclose(served(client, "y", X, "low"), model.predict_interval(X)[0][:, None])


def test_a_daemon_adopts_a_saved_model_and_predicts_the_same(start_daemon, plant, tmp_path):
    daemon = start_daemon(
        '[channel mode]\ncategories = on, off\n[model m]\ninputs = "a, #1", mode, b\n'
        "target = y, z\nstep = 1h\n"
    )
    X = pd.DataFrame({"a, #1": plant["a"], "mode": plant["b"] > 0.5, "b": plant["b"] > 0.2})
    X["mode"] = pd.Categorical(np.where(X["mode"], "on", "off"), ["on", "off"])
    y = pd.DataFrame({"y": plant["y"], "z": 100.0 * (X["mode"] == "on")})
    model = tanhd.Regressor(**QUICK).fit(X, y)
    assert list(model.feature_names_in_) == list(X) and model.target_names_ == ["y", "z"]
    assert np.abs(model.predict(X)[:, 1] - y["z"]).max() < 5
    model.save(tmp_path / "m.safetensors")
    daemon.ctl("adopt", "m", tmp_path / "m.safetensors")
    with daemon.python() as client:
        assert not client.status().models["m"].outdated
        for row in range(4):
            outputs = client.predict("m", X.iloc[row].to_dict()).outputs
            low, high = model.predict_interval(X.iloc[[row]])
            got = [[getattr(outputs[t], field) for t in "yz"] for field in ("value", "low", "high")]
            assert np.allclose(got, [model.predict(X)[row], low[0], high[0]], 0, 1e-4)
    with pytest.raises(ValueError, match="has broken; its categories"):
        model.predict(X.assign(mode="broken"))


def test_a_saved_classifier_has_the_order_of_its_categories(start_daemon, plant):
    daemon = start_daemon(QUICK_MODEL + "[channel y]\ncategories = low, never, high\n")
    X, words = plant[["a", "b"]], pd.Series(np.where(plant["a"] > 0, "high", "low"), name="y")
    with pytest.raises(ValueError, match="3 outputs, but the model has 2 and 2"):
        tanhd.Classifier(**QUICK).fit(X, words).export(config=daemon.config, model="y")
    labels = words.astype(pd.CategoricalDtype(["low", "never", "high"]))
    model = tanhd.Classifier(**QUICK).fit(X, labels)
    assert list(model.classes_) == ["high", "low"] and model.score(X, words) > 0.97
    with daemon.python() as client:
        assert client.adopt("y", model.export()).promoted
        assert np.ravel(served(client, "y", X)).tolist() == model.predict(X).tolist()


def test_arrays_are_named_when_they_are_saved_or_by_a_configuration(start_daemon, plant):
    daemon = start_daemon(QUICK_MODEL + "[channel a]\nscale = 2\n")
    X = plant[["a", "b"]].to_numpy()
    model = tanhd.Regressor(**QUICK).fit(X, plant["y"].to_numpy())
    with pytest.raises(ValueError, match="channels' names"):
        model.export()
    with pytest.raises(ValueError, match="give its step"):
        model.export(inputs=["a", "b"], target="y")
    with pytest.raises(ValueError, match='feature 1 is "a" there, but "b" in the model'):
        model.export(config=daemon.config, model="y", inputs=["b", "a"])
    with daemon.python() as client:
        with pytest.raises(tanhd.BadRequest, match="its step is 1m, not 1h"):
            client.adopt("y", model.export(inputs=["a", "b"], target="y", step="1m"))
        client.adopt("y", model.export(config=daemon.config, model="y"))
        value = client.predict("y", {"a": 0.5, "b": 0.3}).outputs["y"].value
        assert value == pytest.approx(model.predict([[1, 0.3]])[0])


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_hold_the_share_that_was_asked_for(coverage):
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (10_000, 2))
    y = np.sin(X[:, 0]) * X[:, 1] + 0.3 * random.standard_t(5, len(X))
    model = tanhd.Regressor(device="cpu", coverage=coverage).fit(X[:5000], y[:5000])
    low, high = model.predict_interval(X[5000:])
    assert np.mean((low <= y[5000:]) & (y[5000:] <= high)) == pytest.approx(coverage, abs=0.04)


def test_rows_that_are_sorted_by_an_input_can_be_shuffled():
    x = np.linspace(0, 10, 1000)
    model = tanhd.Regressor(device="cpu", shuffle=True).fit(x[:, None], np.sin(x))
    assert model.score(x[:, None], np.sin(x)) > 0.999


def test_it_pickles_and_works_in_a_search_over_processes(plant):
    X, y = plant[["a", "b"]], plant["y"]
    search = GridSearchCV(tanhd.Regressor(**QUICK), {"steps": np.array([1, 300])}, cv=2, n_jobs=2)
    best = search.fit(X, y).best_estimator_
    assert best.steps == 300
    assert np.array_equal(pickle.loads(pickle.dumps(best)).predict(X), best.predict(X))


def test_it_trains_on_the_gpu_or_says_why_not(plant):
    X, y = plant[["a", "b"]], plant["y"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = tanhd.Regressor().fit(X, y)
    assert model.score(X, y) > 0.999 and model.backend_.startswith(EXPECTED_BACKEND)
    if model.backend_ == "cuda-fused":
        assert not caught and not model.passed_over_
        return
    assert model.passed_over_["cuda-fused"] in str(caught[0].message)
    if model.backend_.startswith("cpu"):
        with pytest.raises(tanhd.TrainingError, match="the GPU cannot train"):
            tanhd.Regressor(device="gpu").fit(X, y)


FORKING = """
import os, tanhd
def fit():
    model = tanhd.Regressor(steps=20, members=1).fit([[i] for i in range(50)], range(50))
    print(model.backend_, flush=True)
fit()
if os.fork() == 0:
    fit()
    os._exit(0)
os.wait()
fit()
"""


@pytest.mark.skipif(not STANDINS.exists(), reason="needs the stand-ins for CUDA's libraries")
def test_a_forked_child_leaves_its_parents_gpu_alone(tmp_path):
    ended = run_python(FORKING, **Stack(tmp_path).env, TANHD_BIN=str(BIN))
    assert [name[:3] for name in ended.stdout.split()] == ["cud", "cpu", "cud"], ended.stderr
    assert "was forked" in ended.stderr


def test_rows_that_are_not_learned_are_reported(plant):
    plant.iloc[100:140, 2] = 500 + plant["b"].iloc[100:140].to_numpy()[::-1]
    with pytest.warns(tanhd.TanhdWarning, match="rows looked like a fault"):
        model = tanhd.Regressor(**QUICK).fit(plant[["a", "b"]], plant["y"])
    assert 40 <= model.set_aside_ < 60


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"steps": 0}, "^steps is 0; expected"),
        ({"device": "tpu"}, "^device is tpu"),
        ({"layers": "dense(8, tanh), dense(3)"}, "3 outputs"),
        ({"learning_rate": 1e20}, "diverged"),
    ],
)
def test_a_bad_parameter_is_named_and_leaves_it_unfitted(plant, keys, message):
    model = tanhd.Regressor(**QUICK).fit(plant[["a", "b"]], plant["y"]).set_params(**keys)
    with pytest.raises(ValueError, match=message):
        model.fit(plant[["a"]], plant["y"])
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(plant[["a"]])


def test_a_column_of_text_or_times_is_refused_by_name(plant):
    for stray in ("on", plant.index):
        with pytest.raises(ValueError, match='the column "x" is not of numbers'):
            tanhd.Regressor(**QUICK).fit(plant[["a"]].assign(x=stray), plant["y"])


def test_python_runs_during_a_fit_and_ctrl_c_stops_it(plant, request):
    """The fit would take hours, and only a thread that holds the GIL can end it."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    start, threads = time.process_time(), threading.active_count()

    def interrupt():
        wait_until(lambda: time.process_time() > start + 0.3, "the fit to be under way")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(interrupt)
        tanhd.Regressor(steps=10**9, device="cpu").fit(plant[["a", "b"]], plant["y"])
    assert threading.active_count() == threads


def test_without_the_library_it_says_what_is_missing(tmp_path):
    program = "import tanhd; tanhd.Regressor().fit([[1], [2]], [1, 2])"
    ended = run_python(program, TANHD_BIN=str(tmp_path / "bin"))
    assert "NotInstalled: the estimators need libtanhd-fit" in ended.stderr
