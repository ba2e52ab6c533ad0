"""scikit-learn estimators that train by the daemon's own recipe."""

from __future__ import annotations

import tempfile
import warnings
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import validation
from sklearn.utils.multiclass import check_classification_targets

from . import ini, library
from .connection import PathLike
from .errors import TanhdWarning
from .library import Matrix

if TYPE_CHECKING:
    from typing_extensions import Self

# scikit-learn has made this method a function in 1.6. Python 3.8 has no release after 1.3.
_validate = getattr(validation, "validate_data", None) or BaseEstimator._validate_data


def _categories_of(column: Any) -> list[Any] | None:
    """Those of a pandas column of the type category."""
    categories = getattr(getattr(column, "dtype", None), "categories", None)
    return None if categories is None else list(categories)


def _columns_of(table: Any) -> list[tuple[Any, Any]]:
    """A pandas DataFrame's labels and columns, and none of anything else."""
    return list(table.items()) if hasattr(table, "iloc") and table.ndim == 2 else []


def _times_of(table: Any) -> NDArray[np.datetime64] | None:
    index: Any = getattr(table, "index", None)
    if getattr(getattr(index, "dtype", None), "kind", "") != "M" or index.hasnans:
        return None
    return np.ascontiguousarray(index.to_numpy("datetime64[ns]"))


def _names_of(labels: Any) -> list[str] | None:
    names = [name for name, _ in _columns_of(labels)] or [getattr(labels, "name", None)]
    return names if all(isinstance(name, str) for name in names) else None


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """What both estimators share."""

    def __init__(
        self,
        *,
        recipe: str = "auto",
        layers: str | None = None,
        members: int | None = None,
        steps: int | None = None,
        batch: int | str | None = None,
        learning_rate: float | None = None,
        seed: int = 0,
        coverage: float | None = None,
        device: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        gpu_share: float | None = None,
        shuffle: bool = False,
    ) -> None:
        self.recipe = recipe
        self.layers = layers
        self.members = members
        self.steps = steps
        self.batch = batch
        self.learning_rate = learning_rate
        self.seed = seed
        self.coverage = coverage
        self.device = device
        self.precision = precision
        self.threads = threads
        self.gpu_share = gpu_share
        self.shuffle = shuffle

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def export(
        self,
        *,
        config: PathLike | None = None,
        model: str | None = None,
        inputs: Sequence[str] | None = None,
        target: str | Sequence[str] | None = None,
        step: str | timedelta | None = None,
    ) -> bytes:
        """The bytes of a model file that a daemon adopts.

        The channels are named after the columns that it was fitted on, unless `inputs` and `target`
        are given. `step` is by default that of their time index. With `config`, the file takes the
        step and all other rules from the section [model `model`] there, and the names are checked.
        """
        validation.check_is_fitted(self)
        if inputs is None:
            inputs = getattr(self, "feature_names_in_", None)
        elif isinstance(inputs, str) or len(inputs) != self.n_features_in_:
            raise ValueError(f"inputs must be a list of {self.n_features_in_} names")
        targets = [target] if isinstance(target, str) else target or self.target_names_
        if targets is not None and len(targets) != self.n_outputs_:
            raise ValueError(f"the model has {self.n_outputs_} targets, not {len(targets)}")
        features = None if inputs is None else self._feature_names(inputs)
        classes = self._class_names()
        if (config is None) != (model is None) or (config is not None and step is not None):
            raise ValueError("config and model go together, and then step is the model's")
        if config is not None and model is not None:
            return self._model.configure(config, model, features, classes or targets).to_bytes()

        if inputs is None or targets is None:
            raise ValueError(
                "a daemon needs the channels' names; fit on named pandas columns, or give "
                "inputs=[...] and target=NAME"
            )
        if not (step or self.step_):
            raise ValueError('a daemon needs the time between rows; give its step, as in step="1h"')
        categories = {inputs[place]: each for place, each in self._categories.items()}
        if classes:
            categories[targets[0]] = classes
        keys = {"inputs": list(inputs), "target": list(targets), "step": step or self.step_}
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "export.ini")
            text = ini.category_sections(categories) + ini.section("model", "export", keys)
            file.write_text(text, encoding="utf-8")
            return self._model.configure(file, "export", features, classes or targets).to_bytes()

    def save(
        self,
        path: PathLike,
        *,
        config: PathLike | None = None,
        model: str | None = None,
        inputs: Sequence[str] | None = None,
        target: str | Sequence[str] | None = None,
        step: str | timedelta | None = None,
    ) -> None:
        """Writes what export() gives to a file, such as nox.safetensors."""
        if Path(path).suffix.lower() == ".onnx":
            raise ValueError("this saves a .safetensors file; `tanhctl export` makes ONNX of one")
        file = self.export(config=config, model=model, inputs=inputs, target=target, step=step)
        Path(path).write_bytes(file)

    def _class_names(self) -> list[str] | None:
        return None

    def _feature_names(self, inputs: Sequence[str]) -> list[str]:
        names: list[str] = []
        for place, name in enumerate(inputs):
            if place in self._categories:
                names += [f"{name}={ini.word(each)}" for each in self._categories[place]]
            else:
                names.append(name)
        return names

    def _with_codes(self, X: Any) -> Any:
        """The table with each category as its index, so that scikit-learn can check it."""
        columns = _columns_of(X)
        if self._categories and len(columns) != self.n_features_in_:
            raise ValueError(f"X must be a DataFrame of {self.n_features_in_} columns, as in fit()")
        for place, (name, column) in enumerate(columns):
            if place not in self._categories and column.dtype.kind in "OMm":
                try:
                    column.astype(object).astype(float)
                except (TypeError, ValueError) as cause:
                    raise ValueError(
                        f'the column "{name}" is not of numbers; drop it or, if it holds '
                        'categories, convert it with astype("category")'
                    ) from cause
        if self._categories:
            X = X.copy(deep=False)
        for place, categories in self._categories.items():
            name, column = columns[place]
            codes = column.astype(object).map({each: i for i, each in enumerate(categories)})
            if codes.isna().any():
                stray = column[codes.isna()].iloc[0]
                raise ValueError(
                    f'the column "{name}" has {stray}; its categories are {categories}'
                )
            X[name] = codes
        return X

    def _spread(self, coded: Matrix) -> Matrix:
        """One-hot encodes the categories, in the daemon's order of features."""
        if not self._categories:
            return coded
        columns = list(coded.T[:, :, np.newaxis])
        for place, categories in self._categories.items():
            columns[place] = columns[place] == np.arange(len(categories))
        return np.hstack(columns)

    def _prepare(self, X: Any, y: Any, **checks: Any) -> tuple[Matrix, NDArray[Any]]:
        """Checks the arguments of fit(), and notes their names and categories."""
        self.__dict__.pop("_model", None)
        columns = _columns_of(X)
        found = {place: _categories_of(column) for place, (_, column) in enumerate(columns)}
        self._categories = {place: each for place, each in found.items() if each is not None}
        self.n_features_in_ = len(columns)
        self.target_names_ = _names_of(y)
        coded, labels = _validate(self, self._with_codes(X), y, dtype=np.float64, **checks)
        return self._spread(coded), labels

    def _train(self, features: Matrix, labels: NDArray[Any], classes: int, X: Any) -> None:
        times = _times_of(X)
        self.step_ = None if times is None else ini.usual_step(times)
        rising = times.view(np.int64) if times is not None and all(times[1:] > times[:-1]) else None
        keys = [
            f"{key}={ini.value_text(value)}"
            for key in _Estimator._get_param_names()
            if key != "shuffle" and (value := getattr(self, key)) is not None
        ]
        labels = labels.reshape(len(labels), -1)
        if self.shuffle:
            order = np.random.default_rng(self.seed).permutation(len(labels))
            features, labels, rising = features[order], labels[order], None
        self._model, report = library.fit(features, labels, classes, rising, keys)
        self.n_outputs_: int = labels.shape[1]
        self.backend_ = library.backend_name(report.backend)
        self.details_: str = report.details.decode(errors="replace")
        self.passed_over_ = report.reasons()
        self.set_aside_: int = report.set_aside
        self.converted_: int = report.converted
        self.outliers_: int = report.outliers
        for remark in self._remarks():
            warnings.warn(remark, TanhdWarning, stacklevel=3)

    def _remarks(self) -> list[str]:
        remarks = []
        if self.passed_over_:
            reasons = "; ".join(dict.fromkeys(self.passed_over_.values()))
            passed = " or ".join(self.passed_over_)
            remarks.append(f"trained on {self.backend_}, not on {passed}: {reasons}")
        if self.set_aside_:
            remarks.append(f"{self.set_aside_} rows looked like a fault, and were not learned")
        if self.converted_:
            remarks.append(
                f"{self.converted_} rows looked to be in another unit, and were converted"
            )
        return remarks

    def _predict(self, X: Any, with_intervals: bool = False) -> Matrix:
        validation.check_is_fitted(self)
        coded = _validate(self, self._with_codes(X), reset=False, dtype=np.float64)
        return self._model.predict(self._spread(coded), with_intervals)


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Predicts one number or several, as a [model] of the daemon does after its first round.

    Its parameters are keys of the configuration, as in Regressor(steps=400, device="cpu"). None
    leaves a key to the daemon's default. Rows need no scaling. They are taken as oldest first, so
    rows that are sorted by anything else need `shuffle=True`. docs/python.md lists the attributes
    that fit() sets.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """`y` has a column for each target, or is one target."""
        features, labels = self._prepare(X, y, multi_output=True, y_numeric=True)
        self._is_flat = labels.ndim == 1
        self._train(features, labels, 0, X)
        return self

    def predict(self, X: ArrayLike) -> Matrix:
        """A value for each row, or a row of values if `y` had columns."""
        return self._shaped(self._predict(X)[0])

    def predict_interval(self, X: ArrayLike) -> tuple[Matrix, Matrix]:
        """The low and high ends, between which the share `coverage` of labels should fall."""
        _, low, high = self._predict(X, with_intervals=True)
        return self._shaped(low), self._shaped(high)

    def _shaped(self, values: Matrix) -> Matrix:
        return values[:, 0] if self._is_flat else values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _more_tags(self) -> dict[str, bool]:  # The same, before scikit-learn 1.6.
        return {"multioutput": True}


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Predicts a class, as a [model] whose target has categories. Its parameters are Regressor's.

    A saved model has the classes in the order of `classes_` or, if `y` is a pandas column of the
    type category, in the order of its categories.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, labels = self._prepare(X, y)
        check_classification_targets(labels)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]}; there is nothing to learn")
        self._outputs = _categories_of(y) or list(self.classes_)
        self._places = np.array([self._outputs.index(each) for each in self.classes_])
        self._train(features, self._places[indices], len(self._outputs), X)
        return self

    def predict_proba(self, X: ArrayLike) -> Matrix:
        """A column for each of `classes_`."""
        shares = self._predict(X)[0][:, self._places]
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def _class_names(self) -> list[str]:
        return [ini.word(each) for each in self._outputs]
