"""Times a 3 x 256 GCN to the validation accuracy of OGB's full-batch GCN recipe, beside that recipe in PyG."""

import copy
import math
from collections.abc import Iterator
from itertools import accumulate

import torch
import torch.nn.functional as F
from cases import Case
from epochs import build_csr_adjacency
from measure import measure_seconds
from table import Row
from torch_geometric.nn import GCN

from partgcl.methods import SupervisedConfig
from partgcl.training.config import RunConfig
from partgcl.training.fit import fit
from partgcl.training.plan import Plan

FULL_BATCH_EPOCHS = 500
_ACCURACY_TOLERANCE = 0.003


def train_full_batch(case: Case, epoch_count: int) -> tuple[list[float], list[float]]:
    """Return the seconds and the validation accuracy of each epoch. The seconds leave out the validation."""
    data = copy.copy(case.data).to(case.device)
    adjacency = build_csr_adjacency(data)
    model = GCN(data.num_features, 256, 3, case.graph.num_classes, dropout=0.5, norm="batch_norm", cached=True)
    optimizer = torch.optim.Adam(model.to(case.device).parameters(), 0.01, fused=True)
    targets = data.y.masked_fill(~data.train_mask, -1)

    def train_epoch() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model.train()(data.x, adjacency), targets, ignore_index=-1).backward()
        optimizer.step()

    seconds = []
    accuracies = []
    for _ in range(epoch_count):
        seconds.append(measure_seconds(train_epoch))
        with torch.no_grad():
            is_correct = model.eval()(data.x, adjacency).argmax(dim=1) == data.y
        accuracies.append(float(is_correct[data.val_mask].float().mean()))
    return seconds, accuracies


def find_seconds_to_target(seconds: list[float], accuracies: list[float], target: float) -> float:
    """Return the time until the first epoch that reaches ``target``, or infinity."""
    totals = zip(accumulate(seconds), accuracies, strict=True)
    return next((total for total, accuracy in totals if accuracy >= target), math.inf)


def measure_rows(case: Case, epoch_count: int = FULL_BATCH_EPOCHS) -> Iterator[Row]:
    """partgcl trains for its default number of epochs, or ``epoch_count`` if that is less."""
    peer_seconds, peer_accuracies = train_full_batch(case, epoch_count)
    target = max(peer_accuracies) - _ACCURACY_TOLERANCE
    config = SupervisedConfig(layers=3)
    epochs = min(config.get_default_epochs(case.batch_count), epoch_count)
    run = RunConfig(partitioner=case.partition, q=case.q, epochs=epochs, device=case.device.type)
    history = fit(Plan.make(case.graph, run, config), case.partition).history
    yield Row(
        f"training to validation accuracy {target:.3f}",
        "PyG, full batch",
        find_seconds_to_target(peer_seconds, peer_accuracies, target),
        find_seconds_to_target(history.epoch_seconds, history.validation_scores, target),
        notes=f"partgcl's best is {max(history.validation_scores):.3f}",
    )
