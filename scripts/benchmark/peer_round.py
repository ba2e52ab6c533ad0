#!/usr/bin/env python3
"""Times the default round of nox, as nearly as JAX and scikit-learn can do its recipe.

Both standardise the rows, fit the shortcut and the linear member by reweighted least squares, train
the ten networks on what the shortcut leaves, and predict the window. They read no store, screen no
rows, hold none back and save nothing, all of which tanhd's round includes.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tasks import NOX

Array = NDArray[np.floating[Any]]
Networks = Callable[[Array, Array], Array]  # Learns, and gives its mean prediction of those rows.

STEPS, BATCH, RATE, HUBER, UNITS = 4000, 32, 0.005, 0.1, 32
# Each preset's part of the steps, factor on the rate, weight decay, and half-life of its rows.
STEADY, SHARP = (0.75, 1, 0.2, np.inf), (1, 1.4, 0.005, np.inf)
FRESH, RECENT = (0.5, 1, 0.2, np.inf), (0.5, 1, 0.3, 0.2)
MEMBERS = np.array(2 * [STEADY, SHARP, FRESH, RECENT, SHARP])


def row_weights(rows: int, half_life: float) -> Array:
    weights = 2 ** (np.arange(rows) / (half_life * rows))
    return np.asarray(weights / weights.mean())


def fit_line(x: Array, y: Array, weights: Array) -> Array:
    terms = np.column_stack([x, np.ones(len(x))])
    fitted = np.zeros(len(x))
    for _ in range(6):
        w = weights / np.maximum(1, abs(y - fitted) / HUBER)
        gram = (terms.T * w) @ terms + 1e-3 * w.sum() * np.eye(terms.shape[1])
        fitted = terms @ np.linalg.solve(gram, terms.T @ (w * y))
    return fitted


def run_round(table: Array, networks: Networks) -> float:
    """Gives the mean absolute error on the window."""
    scaled = (table - table.mean(0)) / table.std(0)
    x, y = scaled[:, :-1], scaled[:, -1]
    shortcut = fit_line(x, y, np.ones(len(y)))
    linear = fit_line(x, y, row_weights(len(y), 0.15))
    blend = 0.8 * (shortcut + networks(x, y - shortcut)) + 0.2 * linear
    return float(abs(blend - y).mean() * table[:, -1].std())


def jax_networks() -> Networks:
    """One compiled program: a scan over the steps, mapped over the members."""
    import jax
    import jax.numpy as jnp
    import optax

    def predict(layers: Any, x: Any) -> Any:
        for weights, biases in layers[:-1]:
            x = jnp.tanh(x @ weights + biases)
        return (x @ layers[-1][0] + layers[-1][1])[:, 0]

    def member(key: Any, preset: Any, weights: Any, x: Any, y: Any) -> Any:
        sizes, keys = [x.shape[1], UNITS, UNITS, 1], jax.random.split(key, 4)
        start = jax.nn.initializers.glorot_uniform()
        layers = [
            (start(k, (a, b)), jnp.zeros(b))
            for k, a, b in zip(keys, sizes, sizes[1:], strict=False)
        ]
        optimiser = optax.adamw(
            lambda step: RATE * preset[1] * jnp.maximum(1 - step / (preset[0] * STEPS), 0),
            weight_decay=preset[2],
        )

        def loss(layers: Any, rows: Any) -> Any:
            errors = optax.huber_loss(predict(layers, x[rows]), y[rows], delta=HUBER)
            return (weights[rows] * errors).mean()

        def step(carried: Any, rows: Any) -> Any:
            layers, state = carried
            change, state = optimiser.update(jax.grad(loss)(layers, rows), state, layers)
            return (optax.apply_updates(layers, change), state), None

        batches = jax.random.randint(keys[3], (STEPS, BATCH), 0, len(y))
        (layers, _), _ = jax.lax.scan(step, (layers, optimiser.init(layers)), batches)
        return predict(layers, x)

    compiled = jax.jit(jax.vmap(member, (0, 0, 0, None, None)))

    def train(x: Array, y: Array) -> Array:
        keys = jax.random.split(jax.random.key(0), len(MEMBERS))
        weights = np.array([row_weights(len(y), preset[3]) for preset in MEMBERS])
        return np.asarray(compiled(keys, MEMBERS, weights, x, y).mean(0))

    return train


def sklearn_networks() -> Networks:
    """MLPRegressor has neither a Huber loss nor a falling rate for Adam. It takes as many steps."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    warnings.simplefilter("ignore", ConvergenceWarning)

    def member(seed: int, x: Array, y: Array) -> Array:
        epochs = round(MEMBERS[seed, 0] * STEPS * BATCH / len(y))
        network = MLPRegressor(
            hidden_layer_sizes=(UNITS, UNITS),
            activation="tanh",
            batch_size=BATCH,
            learning_rate_init=RATE * MEMBERS[seed, 1],
            max_iter=epochs,
            n_iter_no_change=epochs,
            random_state=seed,
        )
        return np.asarray(network.fit(x, y).predict(x))

    return lambda x, y: np.mean([member(seed, x, y) for seed in range(len(MEMBERS))], 0)


def main() -> None:
    peers = {"jax": jax_networks, "scikit-learn": sklearn_networks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("peer", choices=peers)
    options = parser.parse_args()
    file = np.genfromtxt(options.data / NOX.files[0], delimiter=",", names=True)
    table = np.column_stack([file[name] for name in [*NOX.inputs, NOX.target]])[-NOX.window :]

    marks = [time.perf_counter()]
    networks = peers[options.peer]()
    for _ in range(3):
        error = run_round(table, networks)
        marks.append(time.perf_counter())
    cold, *warm = 1e3 * np.diff(marks)
    print(
        f"{options.peer}: {cold:.0f} ms cold, {statistics.mean(warm):.0f} ms warm; "
        f"an error of {error:.2f} on the window"
    )


if __name__ == "__main__":
    main()
