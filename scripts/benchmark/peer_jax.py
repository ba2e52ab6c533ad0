"""JAX: `jit` of a `scan` over steps, with `vmap` over members. Run by compare.py."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from workload import RATE, Timing, Workload, measure, serve

Tree = Any
ADAM = optax.adam(RATE)


def start(workload: Workload, key: jax.Array) -> Tree:
    widths = workload.widths
    keys = jax.random.split(key, len(widths) - 1)
    glorot = jax.nn.initializers.glorot_uniform()
    layers = [(glorot(k, widths[i : i + 2]), jnp.zeros(widths[i + 1])) for i, k in enumerate(keys)]
    return layers, ADAM.init(layers)


def time_unrolled(workload: Workload, steps: int, unroll: int) -> Timing:
    features, labels = (jnp.asarray(array) for array in workload.batches())

    def loss_of(layers: Tree, x: jax.Array, y: jax.Array) -> jax.Array:
        for (weights, biases), squashes in zip(layers, workload.squashes, strict=True):
            x = x @ weights + biases
            x = jnp.tanh(x) if squashes else x
        return jnp.mean((x - y) ** 2)

    def step(state: Tree, index: jax.Array) -> tuple[Tree, jax.Array]:
        loss, gradient = jax.value_and_grad(loss_of)(state[0], features[index], labels[index])
        moves, moments = ADAM.update(gradient, state[1])
        return (optax.apply_updates(state[0], moves), moments), loss

    def stretch(state: Tree) -> tuple[Tree, jax.Array]:
        state, losses = jax.lax.scan(step, state, jnp.arange(steps) % len(features), unroll=unroll)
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
    tries = [time_unrolled(workload, steps, n) for n in ((1, 8) if device == "gpu" else (1,))]
    return min(tries, key=lambda timing: timing.microseconds)


if __name__ == "__main__":
    serve(time_workload)
