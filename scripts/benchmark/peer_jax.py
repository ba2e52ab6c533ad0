"""JAX: `jit` of a `scan` over steps, with `vmap` over members. Run by compare.py."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
import tanks
from workload import RATE, Timing, Workload, measure, serve

Tree = Any
ADAM = optax.adam(RATE)


def start(workload: Workload, key: jax.Array) -> Tree:
    widths = workload.widths
    keys = jax.random.split(key, len(widths) - 1)
    glorot = jax.nn.initializers.glorot_uniform()
    layers = [(glorot(k, widths[i : i + 2]), jnp.zeros(widths[i + 1])) for i, k in enumerate(keys)]
    if workload.image:
        _, _, channels, window, filters = workload.image
        layers.append((glorot(key, (window, window, channels, filters)), jnp.zeros(filters)))
    if workload.name == "tanks":
        layers = [jnp.asarray(array) for array in tanks.start(workload.rows)]
    return layers, ADAM.init(layers)


def network_loss(workload: Workload) -> Callable[[Tree, jax.Array], jax.Array]:
    features, labels = (jnp.asarray(array) for array in workload.batches())

    def loss_of(layers: Tree, index: jax.Array) -> jax.Array:
        x = features[index]
        if workload.image:
            *layers, (filters, biases) = layers
            x, order = x.reshape(-1, *workload.image[:3]), ("NHWC", "HWIO", "NHWC")
            x = jax.lax.conv_general_dilated(x, filters, (1, 1), "VALID", dimension_numbers=order)
            x = jax.nn.relu(x + biases).reshape(len(x), -1)
        for (weights, biases), squashes in zip(layers, workload.squashes, strict=True):
            x = x @ weights + biases
            x = jnp.tanh(x) if squashes else x
        return jnp.mean((x - labels[index]) ** 2)

    return loss_of


def tanks_loss(workload: Workload) -> Callable[[Tree, jax.Array], jax.Array]:
    pumps, levels = (jnp.asarray(array) for array in tanks.stretches(workload.rows))

    def loss_of(parameters: Tree, _: jax.Array) -> jax.Array:
        step = tanks.stepper(jnp, parameters, jnp.asarray(tanks.GUESSES))
        _, states = jax.lax.scan(
            lambda state, pump: 2 * (step(state, pump),), parameters[-1], pumps
        )
        return tanks.loss_of(parameters[-1], states, levels)

    return loss_of


def time_unrolled(workload: Workload, steps: int, unroll: int) -> Timing:
    loss_of = (tanks_loss if workload.name == "tanks" else network_loss)(workload)
    batches = workload.rows // workload.batch

    def step(state: Tree, index: jax.Array) -> tuple[Tree, jax.Array]:
        loss, gradient = jax.value_and_grad(loss_of)(state[0], index)
        moves, moments = ADAM.update(gradient, state[1])
        return (optax.apply_updates(state[0], moves), moments), loss

    def stretch(state: Tree) -> tuple[Tree, jax.Array]:
        state, losses = jax.lax.scan(step, state, jnp.arange(steps) % batches, unroll=unroll)
        return state, losses[-1]

    if workload.members == 1:
        state, run = start(workload, jax.random.key(0)), jax.jit(stretch)
    else:
        keys = jax.random.split(jax.random.key(0), workload.members)
        state, run = jax.vmap(lambda key: start(workload, key))(keys), jax.jit(jax.vmap(stretch))

    def advance() -> float:
        nonlocal state
        state, loss = run(state)
        return float(loss.mean())

    return measure(advance, steps, f"JAX {jax.__version__}")


def time_workload(workload: Workload, device: str) -> Timing:
    steps = workload.steps_in_call(device)
    tries = [
        time_unrolled(workload, steps, n)
        for n in ((1, 8) if device == "gpu" and steps >= 8 else (1,))
    ]
    return min(tries, key=lambda timing: timing.microseconds)


if __name__ == "__main__":
    serve(time_workload)
