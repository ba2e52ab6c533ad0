"""PyTorch with fused Adam: many steps in one CUDA graph, or eager on a CPU. Run by compare.py."""

from collections.abc import Callable

import tanks
import torch
from workload import RATE, Timing, Workload, measure, serve

GRAPH_STEPS = 128


def make_layer(workload: Workload, index: int, device: str) -> list[torch.Tensor]:
    inputs, outputs = workload.widths[index : index + 2]
    members = () if workload.members == 1 else (workload.members,)
    bound = (6 / (inputs + outputs)) ** 0.5
    weights = torch.empty(*members, inputs, outputs, device=device).uniform_(-bound, bound)
    biases = torch.zeros((*members, 1, outputs) if members else (outputs,), device=device)
    return [weights.requires_grad_(), biases.requires_grad_()]


def make_tanks_trainer(workload: Workload, device: str) -> Callable[[int], torch.Tensor]:
    pumps, levels = (torch.tensor(array, device=device) for array in tanks.stretches(workload.rows))
    guesses = torch.tensor(tanks.GUESSES, device=device)
    parameters = [
        torch.tensor(array, device=device, requires_grad=True)
        for array in tanks.start(workload.rows)
    ]
    adam = torch.optim.Adam(parameters, RATE, fused=True, capturable=device == "cuda")

    def train(steps: int) -> torch.Tensor:
        for _ in range(steps):
            step, states = tanks.stepper(torch, parameters, guesses), [parameters[-1]]
            for pump in pumps:
                states.append(step(states[-1], pump))
            loss: torch.Tensor = tanks.loss_of(states[0], torch.stack(states[1:]), levels)
            adam.zero_grad()
            loss.backward()
            adam.step()
        return loss.detach()

    return train


def make_trainer(workload: Workload, device: str) -> Callable[[int], torch.Tensor]:
    if workload.name == "tanks":
        return make_tanks_trainer(workload, device)
    features, labels = (torch.tensor(array, device=device) for array in workload.batches())
    layers = [make_layer(workload, i, device) for i in range(len(workload.squashes))]
    parameters = [tensor for layer in layers for tensor in layer]
    if workload.image:
        height, width, channels, window, filters = workload.image
        conv = torch.nn.Conv2d(channels, filters, window, device=device)
        parameters += conv.parameters()
        features = features.unflatten(-1, (height, width, channels)).movedim(-1, -3).contiguous()
    adam = torch.optim.Adam(parameters, RATE, fused=True, capturable=device == "cuda")
    product = torch.addmm if workload.members == 1 else torch.baddbmm

    def train(steps: int) -> torch.Tensor:
        for step in range(steps):
            x, y = features[step % len(features)], labels[step % len(labels)]
            if workload.members > 1:
                x, y = x.expand(workload.members, -1, -1), y.expand(workload.members, -1, -1)
            if workload.image:
                x = torch.relu(conv(x)).flatten(1)
            for (weights, biases), squashes in zip(layers, workload.squashes, strict=True):
                x = product(biases, x, weights)
                x = torch.tanh(x) if squashes else x
            loss = torch.nn.functional.mse_loss(x, y)
            adam.zero_grad()
            loss.backward()
            adam.step()
        return loss.detach()

    return train


def time_graph(train: Callable[[int], torch.Tensor], steps: int, details: str) -> Timing:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        train(3)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        loss = train(steps)

    def advance() -> float:
        graph.replay()
        return float(loss)

    return measure(advance, steps, details)


def time_workload(workload: Workload, device: str) -> Timing:
    torch.manual_seed(0)
    details = f"PyTorch {torch.__version__}"
    steps = min(workload.steps_in_call(device), GRAPH_STEPS)
    if device == "gpu":
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")  # TF32, which JAX uses unasked.
        return time_graph(make_trainer(workload, "cuda"), steps, details)
    torch.set_num_threads(1)
    train = make_trainer(workload, "cpu")
    return measure(lambda: float(train(steps)), steps, details)


if __name__ == "__main__":
    serve(time_workload)
