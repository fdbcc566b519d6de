"""Times a 3 x 256 GCN until it is within 0.3 points of the best validation accuracy of full-batch training."""

import argparse
import time

from partgcl.data import Graph, read_graph
from partgcl.methods import SupervisedConfig
from partgcl.training.config import RunConfig
from partgcl.training.fit import fit
from partgcl.training.plan import Plan
from partgcl.training.trainer import TrainingHistory

ACCURACY_TOLERANCE = 0.003


def run_trial(name: str, graph: Graph, run_config: RunConfig, method_config: SupervisedConfig) -> TrainingHistory:
    """Train once, and print the start of the row ``name``: the best validation accuracy and the partitioning time."""
    plan = Plan.make(graph, run_config, method_config)
    start_time = time.perf_counter()
    partition = plan.compute_partition()
    partitioning_seconds = time.perf_counter() - start_time
    history = fit(plan, partition).history
    print(f"{name:11} best {max(history.validation_scores):.4f}, partition {partitioning_seconds:.1f} s", end="; ")
    return history


def format_time_to_target(history: TrainingHistory, target_accuracy: float) -> str:
    """Describe the epochs and the seconds until the validation accuracy first reaches ``target_accuracy``."""
    for epoch_count, accuracy in enumerate(history.validation_scores, start=1):
        if accuracy >= target_accuracy:
            training_seconds = sum(history.epoch_seconds[:epoch_count])
            validation_seconds = sum(history.validation_seconds[:epoch_count])
            return (
                f"{target_accuracy:.4f} after {epoch_count} epochs: "
                f"{training_seconds:.1f} s of training, {validation_seconds:.1f} s of validation"
            )
    return f"never reaches {target_accuracy:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="demo")
    parser.add_argument("--partitions", type=int, default=1000)
    parser.add_argument("--q", type=int, default=20)
    arguments = parser.parse_args()
    graph = read_graph(arguments.data)

    full_batch_config = RunConfig(partitions=1, epochs=200)
    history = run_trial("full batch", graph, full_batch_config, SupervisedConfig(layers=3, learning_rate=0.01))
    target_accuracy = max(history.validation_scores) - ACCURACY_TOLERANCE
    print(format_time_to_target(history, target_accuracy))

    mini_batch_config = RunConfig(partitions=arguments.partitions, q=arguments.q)
    history = run_trial("default", graph, mini_batch_config, SupervisedConfig(layers=3))
    print(format_time_to_target(history, target_accuracy))


if __name__ == "__main__":
    main()
