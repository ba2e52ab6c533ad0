"""PyTorch with fused Adam: many steps in one CUDA graph, or eager on a CPU. Run by compare.py."""

from collections.abc import Callable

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


def make_trainer(workload: Workload, device: str) -> Callable[[int], torch.Tensor]:
    features, labels = (torch.tensor(array, device=device) for array in workload.batches())
    layers = [make_layer(workload, i, device) for i in range(len(workload.squashes))]
    parameters = [tensor for layer in layers for tensor in layer]
    adam = torch.optim.Adam(parameters, RATE, fused=True, capturable=device == "cuda")
    product = torch.addmm if workload.members == 1 else torch.baddbmm

    def train(steps: int) -> torch.Tensor:
        for step in range(steps):
            x, y = features[step % len(features)], labels[step % len(labels)]
            if workload.members > 1:
                x, y = x.expand(workload.members, -1, -1), y.expand(workload.members, -1, -1)
            for (weights, biases), squashes in zip(layers, workload.squashes, strict=True):
                x = product(biases, x, weights)
                x = torch.tanh(x) if squashes else x
            loss = torch.nn.functional.mse_loss(x, y)
            adam.zero_grad()
            loss.backward()
            adam.step()
        return loss.detach()

    return train


def time_graph(train: Callable[[int], torch.Tensor], details: str) -> Timing:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        train(3)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        loss = train(GRAPH_STEPS)

    def advance() -> float:
        graph.replay()
        return float(loss)

    return measure(advance, GRAPH_STEPS, details)


def time_workload(workload: Workload, device: str) -> Timing:
    torch.manual_seed(0)
    details = f"PyTorch {torch.__version__}"
    if device == "gpu":
        torch.set_float32_matmul_precision("high")  # TF32, which JAX uses unasked.
        return time_graph(make_trainer(workload, "cuda"), details)
    torch.set_num_threads(1)
    train, steps = make_trainer(workload, "cpu"), min(workload.steps_in_call(device), GRAPH_STEPS)
    return measure(lambda: float(train(steps)), steps, details)


if __name__ == "__main__":
    serve(time_workload)
