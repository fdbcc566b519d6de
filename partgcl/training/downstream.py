"""Evaluates a learned graph by training a classifier on it."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from partgcl.data import Graph
from partgcl.evaluation.tasks import ClassificationTask
from partgcl.methods.base import Method
from partgcl.methods.output import Output
from partgcl.partitioners import Partition
from partgcl.runtime.distributed import SINGLE_PROCESS, DistributedContext
from partgcl.training.config import RunConfig
from partgcl.training.fit import Checkpointer, FitResult, fit
from partgcl.training.plan import Plan


def fit_with_downstream(
    plan: Plan,
    partition: Partition,
    checkpointer: Checkpointer | None = None,
    distributed: DistributedContext = SINGLE_PROCESS,
) -> FitResult:
    """Run ``fit``, then the method's downstream classifiers if it has any. Those train in this process only."""
    downstream = plan.method.get_downstream_classifier(plan.batches_per_epoch)
    if downstream is None:
        return fit(plan, partition, None, checkpointer, distributed)

    task = plan.task
    assert isinstance(task, ClassificationTask), "a downstream classifier needs a split"
    classifier_partition = partition
    if downstream.is_full_batch:
        classifier_partition = Partition.of(plan.graph, np.zeros(plan.graph.num_nodes), 1)
    classifier_run = RunConfig(
        partitions=classifier_partition.num_parts,
        q=min(plan.q, classifier_partition.num_parts),
        epochs=downstream.epochs,
        seed=plan.run.seed,
        device=plan.run.device,
        memory=plan.run.memory,
    )

    def fit_classifier(output: Output) -> FitResult:
        graph = with_learned_edges(plan.graph, output)
        return fit(Plan.make(graph, classifier_run, downstream.config), classifier_partition)

    def validate(method: Method, epoch: int) -> float | None:
        if not downstream.interval_epochs or not task.split.val.any():
            return None
        completed_epochs = epoch + 1
        if completed_epochs % downstream.interval_epochs and completed_epochs < plan.epochs:
            return None
        labels = fit_classifier(method.compute_output(method.graph, fit=True)).output.labels
        return task.score_validation(np.asarray(labels)[task.split.val])

    result = fit(plan, partition, validate, checkpointer, distributed)
    baselines = {
        name: with_classifier_labels(output, fit_classifier(output).output) for name, output in result.baselines.items()
    }
    classifier = fit_classifier(result.output)
    output = with_classifier_labels(result.output, classifier.output)
    return replace(result, output=output, baselines=baselines, classifier_state=classifier.state)


def with_learned_edges(graph: Graph, output: Output) -> Graph:
    """Return the nodes of ``graph`` with the edges of ``output.graph``."""
    return graph.with_edges(sp.triu(output.graph))


def with_classifier_labels(output: Output, classifier_output: Output) -> Output:
    """Return ``output`` with the labels and confidence of ``classifier_output``."""
    return replace(output, labels=classifier_output.labels, confidence=classifier_output.confidence)
