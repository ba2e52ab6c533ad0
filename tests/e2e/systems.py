"""Simulated systems, each with a model whose equations leave part of it out."""

import math
import random
from dataclasses import dataclass

from harness import START


@dataclass
class System:
    keys: str  # Of the model, but for its equations and layers.
    known: list  # Each state's known terms.
    learned: list  # What the network adds to each.
    layers: str
    step: int  # Seconds.
    rows: list  # The true inputs and targets at each step.
    inputs: list

    def config(self, has_network=True, extra=""):
        added = self.learned if has_network else [""] * len(self.known)
        equations = ", ".join(known + more for known, more in zip(self.known, added))
        layers = f"layers = {self.layers}\n" if has_network else ""
        return f"[model m]\n{self.keys}equations = {equations}\n{layers}{extra}\n"

    def samples(self, count, noise=0.0, seen=1.0, seed=0):
        """The first steps, with relative noise on the targets, of which a share is seen."""
        draw = random.Random(seed)
        spreads = {name: spread([row[name] for row in self.rows]) for name in self.rows[0]}
        return [
            {
                "time": START + i * self.step,
                "values": {
                    name: value + (name not in self.inputs) * draw.gauss(0, noise * spreads[name])
                    for name, value in row.items()
                    if name in self.inputs or i == count - 1 or draw.random() < seen
                },
            }
            for i, row in enumerate(self.rows[:count])
        ]

    def forecast_error(self, client, count):
        """Of a free run from the last sample to the end, in spreads of the targets."""
        rest = self.rows[count:]
        plan = {name: [row[name] for row in rest] for name in self.inputs}
        reply = client.ok("predict", model="m", at=START + (count - 1) * self.step, plan=plan)
        errors = [
            math.dist(reply["trajectory"][name][: len(rest)], [row[name] for row in rest])
            / math.sqrt(len(rest))
            / spread([row[name] for row in self.rows])
            for name in self.rows[0]
            if name not in self.inputs
        ]
        return sum(errors) / len(errors)


def spread(values):
    mean = sum(values) / len(values)
    return math.sqrt(sum((value - mean) ** 2 for value in values) / len(values))


def integrate(rates, state, inputs, span):
    """The state after each of the inputs has been held for `span`, by the midpoint rule."""
    small = span / 50
    for held in inputs:
        for _ in range(50):
            middle = [x + small / 2 * v for x, v in zip(state, rates(*state, held))]
            state = [x + small * v for x, v in zip(state, rates(*middle, held))]
        yield state


def predators():
    """Predators eat less than mass action says once they are sated, which the model does not know.
    Warmth favours the prey."""

    def rates(prey, predator, warmth):
        eaten = 0.9 * prey * predator / (1 + 0.5 * prey)
        growth = prey * (1 - prey / 7) + 0.15 * warmth * prey
        return growth - eaten, 0.6 * eaten - 0.5 * predator - 0.05 * warmth * predator

    warmth = [math.sin(0.9 * i) for i in range(25)]
    path = integrate(rates, [4, 1], warmth, 2)
    return System(
        keys="inputs = warmth\ntarget = prey, predator\nstep = 2d\nhorizon = 2d\ntime_unit = d\n"
        "parameters = r=0.8, K=10, u=0.1, a=0.7, e=0.5, m=0.4, v=-0.1\nmin_rows = 16\n",
        known=[
            "r*prey*(1 - prey/K) + u*warmth*prey - a*prey*predator",
            "e*a*prey*predator - m*predator + v*warmth*predator",
        ],
        learned=[" + net1*prey*predator", " - net2*prey*predator"],
        layers="dense(10, tanh), dense(2, relu)",
        step=2 * 86400,
        rows=[{"warmth": w, "prey": x, "predator": y} for w, (x, y) in zip(warmth, path)],
        inputs=["warmth"],
    )


def staircase(count, longest, low, high):
    draw, values = random.Random(1), []
    while len(values) < count:
        values += [draw.uniform(low, high)] * draw.randint(longest // 4, longest)
    return values[:count]


def pendulum():
    """Its speed is hidden, and its friction unknown."""

    def rates(angle, speed, torque):
        return speed, -4 * math.sin(angle) - 0.3 * speed - 0.4 * speed * abs(speed) + torque

    torque = staircase(700, 20, -2.5, 2.5)
    path = integrate(rates, [0, 0], torque, 0.1)
    return System(
        keys="inputs = torque\ntarget = angle\nstates = angle, speed\nparameters = g=2.5, k=1.5\n"
        "step = 1s\nhorizon = 10s\ntime_unit = 10s\nmin_rows = 400\n",
        known=["speed", "-g*sin(angle) + k*torque"],
        learned=["", " + net1"],
        layers="dense(10, tanh), dense(1)",
        step=1,
        rows=[{"torque": u, "angle": x} for u, (x, _) in zip(torque, path)],
        inputs=["torque"],
    )


def oven():
    """In kelvin and watts. It also radiates, and the guesses are off by a factor of five."""

    def rates(heat, power):
        return [power / 4e4 - (heat - 293) / 3000 - 1e-12 * (heat**4 - 293**4)]

    power = staircase(700, 40, 0, 9000)
    path = integrate(rates, [400], power, 60)
    return System(
        keys="inputs = power\ntarget = oven.temp\nparameters = gain=5e-6, loss=1e-4\n"
        "step = 1m\nhorizon = 15m\nmin_rows = 200\n",
        known=["gain*power - loss*(oven.temp - 293)"],
        learned=[" + net1"],
        layers="dense(10, tanh), dense(1)",
        step=60,
        rows=[{"power": u, "oven.temp": x} for u, (x,) in zip(power, path)],
        inputs=["power"],
    )
