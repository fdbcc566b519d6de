"""Trains HSCA, DwGCL and SUBLIME in a plain PyTorch loop.

python examples/own_loop.py [GRAPH]
"""

import sys

import torch
from sklearn.metrics import normalized_mutual_info_score

import partgcl
from partgcl.methods import Method, Output


def train(module: Method) -> Output:
    optimizers, schedulers = module.configure_optimizers()  # or your own, over module.parameters()
    loader = module.build_loader()
    for epoch in range(module.context.epochs):
        module.on_epoch_start(epoch)
        for batch in loader:
            module.zero_grad()
            module.compute_loss(batch).backward()
            for optimizer_or_scheduler in (*optimizers, *schedulers):
                optimizer_or_scheduler.step()
    return module.predict()


if __name__ == "__main__":
    torch.manual_seed(0)
    data = partgcl.load(sys.argv[1] if len(sys.argv) > 1 else "demo")
    for estimator in (
        partgcl.HSCA(epochs=10),
        partgcl.DwGCL(epochs=10, labels_per_class=20),
        partgcl.SUBLIME(epochs=10, task="cluster"),
    ):
        output = train(estimator.build_module(data))
        print(f"{type(estimator).__name__}: NMI {normalized_mutual_info_score(data.y, output.labels):.3f}")
