"""A model's results on the graph that it was trained on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from partgcl import schema
from partgcl.data import Graph
from partgcl.data.checks import build_csr_matrix
from partgcl.data.split import Split
from partgcl.methods import Output
from partgcl.partitioners import Partition
from partgcl.runs.archive import read_section
from partgcl.runtime.files import translate_parse_errors
from partgcl.training.fit import FitResult
from partgcl.training.plan import Plan


@dataclass(frozen=True)
class TrainingResults:
    """The output and scores of a finished run. Per-node arrays are in the user's node order."""

    output: Output
    node_ids: np.ndarray | None
    partition: Partition
    split: Split | None
    loss: list[float]
    """The mean loss of each epoch."""
    scores: dict[str, float]
    baseline_scores: dict[str, dict[str, float]]

    @classmethod
    def from_fit(cls, plan: Plan, partition: Partition, result: FitResult) -> Self:
        """Score ``result`` and its baselines."""
        graph = plan.graph
        task = plan.task
        split = plan.split
        if split and graph.user_rows is not None:
            order = graph.user_rows.argsort()
            split = replace(split, train=split.train[order], val=split.val[order], test=split.test[order])
        return cls(
            output=result.output.to_user_order(graph),
            node_ids=get_ids_in_user_order(graph),
            partition=partition,
            split=split,
            loss=result.history.loss,
            scores=task.score(result.output),
            baseline_scores={name: task.score(output) for name, output in result.baselines.items()},
        )

    def encode(self) -> dict[str, Any]:
        """Return the section ``results`` of a checkpoint."""
        edges = self.output.graph
        csr_arrays = None if edges is None else [edges.data, edges.indices, edges.indptr, edges.shape]
        return schema.RESULTS.encode(
            self,
            output=schema.OUTPUT.encode(self.output, graph=csr_arrays),
            partition=schema.PARTITION.encode(self.partition),
            split=self.split and schema.SPLIT.encode(self.split),
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the results from the final checkpoint ``path``, or raise ``InputError``."""
        stored = read_section(path, "results")
        with translate_parse_errors(path, "a saved model"):
            values = schema.RESULTS.decode(stored)
            output = schema.OUTPUT.decode(values["output"])
            if output["graph"] is not None:
                output["graph"] = build_csr_matrix("The learned edges", *output["graph"])
            values["output"] = Output(**output)
            values["partition"] = Partition(**schema.PARTITION.decode(values["partition"]))
            if isinstance(values["node_ids"], list):
                values["node_ids"] = np.array(values["node_ids"], dtype=object)
            if values["split"] is not None:
                values["split"] = Split(**schema.SPLIT.decode(values["split"]))
        return cls(**values)


def get_ids_in_user_order(graph: Graph) -> np.ndarray | None:
    """Return the node ids [N] of ``graph``, if it has any. Only a graph store has another order."""
    ids = graph.typed_ids
    return ids if ids is None or graph.user_rows is None else ids[graph.user_rows.argsort()]
