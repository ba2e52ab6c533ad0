"""The tanks workload for the peers, in any array library: the data of cli/bench/workload.c, and
the same equations, solver and loss."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = Any

STEPS, STEP_SECONDS = 128, 4.0
GUESSES = [0.05, 0.05, 0.05, 0.04]
LINK_WEIGHT = (STEPS + 1) / 4

# About what tanhd finds: the offset and scale of the states and of the pump, and the net's scale.
STATE, PUMP, NET = (5.8, 2.4), (3.0, 1.0), 0.015

TSIT5 = [
    [0.161],
    [-0.008480655492356989, 0.335480655492357],
    [2.8971530571054935, -6.359448489975075, 4.3622954328695815],
    [5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525],
    [
        5.86145544294642,
        -12.92096931784711,
        8.159367898576159,
        -0.071584973281401,
        -0.02826905039406838,
    ],
    [
        0.09646076681806523,
        0.01,
        0.4798896504144996,
        1.379008574103742,
        -3.290069515436081,
        2.324710524099774,
    ],
]


def stretches(count: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The pump, as [step][stretch][1], and the scaled level, as [point][stretch]."""
    upper, level, rows = 5.0, 5.0, []
    for k in range(count * STEPS + 1):
        pump, flow = 3 + math.sin(0.05 * k) + math.sin(0.017 * k), 0.05 * math.sqrt(upper)
        upper = min(upper + STEP_SECONDS * (0.04 * pump - flow), 10)
        level = min(level + STEP_SECONDS * (flow - 0.05 * math.sqrt(level)), 10)
        rows.append((pump, (level - STATE[0]) / STATE[1]))
    points = np.array(rows, np.float32)[np.arange(STEPS + 1)[:, None] + STEPS * np.arange(count)]
    return points[1:, :, :1], points[:, :, 1]


def start(count: int) -> list[NDArray[np.float32]]:
    """The two layers' weights and biases, the physical parameters and the starting states."""
    draw = np.random.default_rng(0).uniform
    arrays = [draw(-0.7, 0.7, (3, 10)), np.zeros(10), draw(-0.07, 0.07, (10, 2)), np.zeros(2)]
    return [array.astype(np.float32) for array in (*arrays, np.zeros(4), np.zeros((count, 2)))]


def stepper(xp: Any, parameters: list[Array], guesses: Array) -> Callable[[Array, Array], Array]:
    """One step of the scaled states. The known terms are two matrix products, to save launches."""
    first, first_biases, second, second_biases, physical, _ = parameters
    a, b, c, d = guesses * (1 + xp.sinh(physical)) / STATE[1]
    by_roots = xp.stack([xp.stack([-a, b]), xp.stack([0 * c, -c])])
    by_pump, by_hidden = xp.stack([d, 0 * d]), second * (NET / STATE[1])

    def step(state: Array, pump: Array) -> Array:
        biases = first_biases + (pump - PUMP[0]) / PUMP[1] * first[2]
        drive = pump * by_pump + second_biases * (NET / STATE[1])
        rates: list[Array] = []
        stage = state
        for weights in TSIT5:
            roots = xp.sqrt(xp.clip(STATE[0] + STATE[1] * stage, 1e-9, None))
            rates.append(drive + roots @ by_roots + xp.tanh(biases + stage @ first[:2]) @ by_hidden)
            stage = state
            for weight, rate in zip(weights, rates, strict=True):
                stage = stage + STEP_SECONDS * weight * rate
        return stage

    return step


def loss_of(starts: Array, states: Array, levels: Array) -> Array:
    """`states` are those after each step, as [step][stretch][state]."""
    errors = ((states[..., 1] - levels[1:]) ** 2).sum() + ((starts[:, 1] - levels[0]) ** 2).sum()
    gaps = ((states[-1, :-1] - starts[1:]) ** 2).sum()
    return (errors + LINK_WEIGHT * gaps) / math.prod(levels.shape)
