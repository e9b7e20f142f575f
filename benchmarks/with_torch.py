"""A workload in PyTorch, with its fused Adam and the batches already tensors."""

import torch
from torch import nn


def eager(workload, steps):
    activation = {"sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "relu": nn.ReLU, "softsign": nn.Softsign}
    weights, layers = [nn.Parameter(torch.tensor(array)) for array in workload.weights()], []
    for weight, bias in zip(weights[::2], weights[1::2]):
        layers += [nn.Linear(*weight.shape[::-1]), activation[workload.activation]()]
        layers[-2].weight, layers[-2].bias = weight, bias
    model = nn.Sequential(*(layers if workload.squashed else layers[:-1]))
    loss = {
        "squared": lambda o, t: 0.5 * nn.functional.mse_loss(o, t, reduction="sum"),
        "cross_entropy": nn.functional.cross_entropy,
        "pseudo_huber": lambda o, t: (torch.sqrt(1 + (o - t) ** 2) - 1).mean(),
    }[workload.loss]
    if workload.optimizer == "adam":
        optimizer = torch.optim.Adam(weights, workload.lr, fused=True)
    else:
        optimizer = torch.optim.SGD(weights, workload.lr, momentum=0.9 * (workload.optimizer == "momentum"))
    batches = list(zip(*map(torch.from_numpy, workload.batches(min(steps, 500)))))

    def work(epochs):
        for _ in range(epochs):
            for x, t in batches:
                optimizer.zero_grad()
                loss(model(x), t).backward()
                optimizer.step()
        return epochs * len(batches)

    return work, lambda: [weight.detach().numpy().copy() for weight in weights]
