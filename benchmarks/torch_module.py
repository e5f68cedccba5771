"""Milliseconds for a batch of 16 sequences of 500 steps through the module, beside torch's own RNN of the same size."""

import timeit

import torch

import millpond
from millpond import Reservoir, ReservoirTransformer


def milliseconds(module, inputs):
    def call():
        outputs = module(inputs)[0]
        if outputs.requires_grad:
            outputs.sum().backward()

    return 1e3 * min(timeit.repeat(call, number=1, repeat=3))


if __name__ == "__main__":
    inputs = torch.randn(16, 500, 3, dtype=torch.float64)
    print(f"{'units':>6}{'frozen':>10}{'nn.RNN':>10}{'trainable':>10}{'nn.RNN':>10}")
    for units in (100, 500, 2000):
        model, times = ReservoirTransformer(Reservoir(units)).fit(inputs.numpy()), []
        for trainable in (False, True):
            rnn = torch.nn.RNN(3, units, batch_first=True, dtype=torch.float64).requires_grad_(trainable)
            times += [
                milliseconds(each, inputs) for each in (millpond.torch.to_module(model, trainable=trainable), rnn)
            ]
        print(f"{units:6}" + "".join(f"{time:10.0f}" for time in times), flush=True)
