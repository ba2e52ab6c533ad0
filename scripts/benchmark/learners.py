"""The accuracy peers. Each has a few usual settings, of which the best on a task is counted."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import lightgbm
import numpy as np
import vowpalwabbit
from numpy.typing import NDArray
from river import linear_model as river_linear
from river import tree as river_tree
from sklearn import ensemble, linear_model, neural_network

Array = NDArray[np.float64]


class Learner(Protocol):
    def learn(self, x: Array, y: Array, new: int) -> None:
        """`x` and `y` are the window, oldest first; the last `new` rows have not been given yet."""

    def predict(self, x: Array) -> Array: ...


class Scaling:
    """Standardises the features, and the labels unless they are classes."""

    def __init__(self, x: Array, y: Array, classes: bool) -> None:
        self.x_mean, self.x_scale = x.mean(0), np.where(x.std(0) > 0, x.std(0), 1)
        self.y_mean, self.y_scale = (0.0, 1.0) if classes else (float(y.mean()), float(y.std()))

    def features(self, x: Array) -> Array:
        return np.asarray((x - self.x_mean) / self.x_scale)

    def labels(self, y: Array) -> Array:
        return (y - self.y_mean) / self.y_scale

    def predictions(self, scaled: Any) -> Array:
        return np.asarray(scaled, dtype=np.float64) * self.y_scale + self.y_mean


class Refitted:
    """A scikit-learn estimator, fitted anew to each window."""

    def __init__(self, make: Callable[[], Any], classes: bool, favours_recent: bool = False):
        self.make, self.classes, self.favours_recent = make, classes, favours_recent

    def learn(self, x: Array, y: Array, new: int) -> None:
        self.scaling = Scaling(x, y, self.classes)
        weights = 0.5 ** (np.arange(len(y))[::-1] / (0.15 * len(y)))
        extra = {"sample_weight": weights / weights.mean()} if self.favours_recent else {}
        self.model = self.make().fit(self.scaling.features(x), self.scaling.labels(y), **extra)

    def predict(self, x: Array) -> Array:
        return self.scaling.predictions(self.model.predict(self.scaling.features(x)))


class Online:
    """Learns each row once, scaled as its first window was."""

    scaling: Scaling | None = None
    classes: int  # How many, or 0 for numbers.

    def learn_one(self, x: list[float], y: float) -> None:
        raise NotImplementedError

    def predict_one(self, x: list[float]) -> float:
        raise NotImplementedError

    def learn(self, x: Array, y: Array, new: int) -> None:
        self.scaling = self.scaling or Scaling(x, y, bool(self.classes))
        for row, label in zip(
            self.scaling.features(x[-new:]).tolist(), self.scaling.labels(y[-new:]), strict=True
        ):
            self.learn_one(row, float(label))

    def predict(self, x: Array) -> Array:
        assert self.scaling
        rows = self.scaling.features(x).tolist()
        return self.scaling.predictions([self.predict_one(row) for row in rows])


class Wabbit(Online):
    """Two classes are -1 and 1 to it. More are numbered from 1, and learned one against all."""

    def __init__(self, options: str, classes: int) -> None:
        if classes:
            options += " --loss_function logistic"
        if classes > 2:
            options += f" --oaa {classes}"
        self.classes, self.workspace = classes, vowpalwabbit.Workspace(f"--quiet {options}")

    @staticmethod
    def line(x: list[float]) -> str:
        return "|x " + " ".join(f"f{i}:{value}" for i, value in enumerate(x))

    def learn_one(self, x: list[float], y: float) -> None:
        if self.classes:
            y = int(2 * y - 1 if self.classes == 2 else y + 1)
        self.workspace.learn(f"{y} {self.line(x)}")

    def predict_one(self, x: list[float]) -> float:
        score = float(self.workspace.predict(self.line(x)))
        if self.classes:
            return float(score > 0) if self.classes == 2 else score - 1
        return score


class River(Online):
    def __init__(self, make: Callable[[], Any], classes: int) -> None:
        self.classes, self.model = classes, make()

    def learn_one(self, x: list[float], y: float) -> None:
        self.model.learn_one(dict(enumerate(x)), bool(y) if self.classes == 2 else y)

    def predict_one(self, x: list[float]) -> float:
        return float(self.model.predict_one(dict(enumerate(x))))


def online_peers(classes: int) -> dict[str, list[Learner]]:
    """`classes` is how many there are, or 0 for numbers."""
    logistic = river_linear.LogisticRegression if classes == 2 else river_linear.SoftmaxRegression
    rivers = (
        [logistic, river_tree.HoeffdingTreeClassifier]
        if classes
        else [river_linear.LinearRegression, river_tree.HoeffdingTreeRegressor]
    )
    return {
        "Vowpal Wabbit": [Wabbit(options, classes) for options in ("", "-q xx")],
        "River": [River(make, classes) for make in rivers],
    }


def batch_peers(classes: bool) -> dict[str, list[Learner]]:
    linear = linear_model.LogisticRegression if classes else linear_model.Ridge
    network = neural_network.MLPClassifier if classes else neural_network.MLPRegressor
    boosters: list[Callable[[], Any]] = [
        partial(ensemble.HistGradientBoostingRegressor, loss=loss)
        for loss in ("squared_error", "absolute_error")
    ]
    quietly: dict[str, Any] = {"n_jobs": 1, "verbose": -1}
    light_boosters: list[Callable[[], Any]] = [
        partial(lightgbm.LGBMRegressor, objective=loss, **quietly) for loss in ("l2", "l1")
    ]
    if classes:
        boosters = [ensemble.HistGradientBoostingClassifier]
        light_boosters = [partial(lightgbm.LGBMClassifier, **quietly)]
    mlp = partial(network, hidden_layer_sizes=(32, 32), activation="tanh", random_state=0)
    return {
        "Ridge or logistic": [Refitted(linear, classes, recent) for recent in (False, True)],
        "scikit-learn MLP": [Refitted(mlp, classes)],
        "Gradient boosting": [Refitted(make, classes) for make in boosters],
        "LightGBM": [Refitted(make, classes) for make in light_boosters],
    }
