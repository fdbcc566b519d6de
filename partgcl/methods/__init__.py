"""The training methods, and what a custom method imports. Configs load without torch."""

from typing import TYPE_CHECKING

from partgcl.methods.cluster_count import resolve_cluster_count
from partgcl.methods.config import DownstreamClassifier, MethodConfig
from partgcl.methods.dwgcl.config import DwGCLConfig
from partgcl.methods.hsca.config import HSCAConfig
from partgcl.methods.memory_estimate import BYTES_PER_EDGE, BYTES_PER_FLOAT, BYTES_PER_PARAMETER, MemoryEstimate
from partgcl.methods.output import Output
from partgcl.methods.sublime.config import SUBLIMEConfig
from partgcl.methods.supervised.config import SupervisedConfig
from partgcl.runtime.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from partgcl.methods.base import Method, NodeTable, TrainingContext, build_input_data

METHODS: dict[str, type[MethodConfig]] = {
    config.name: config for config in (HSCAConfig, DwGCLConfig, SUBLIMEConfig, SupervisedConfig)
}
"""Each method's config class, by name. Defining an ``Estimator`` adds to it."""
BUILTIN_METHOD_NAMES = tuple(METHODS)
DEFAULT_METHOD_NAME = HSCAConfig.name

__getattr__ = make_lazy_getattr(
    __name__, dict.fromkeys(["Method", "NodeTable", "TrainingContext", "build_input_data"], "base")
)
__all__ = [
    "BYTES_PER_EDGE",
    "BYTES_PER_FLOAT",
    "BYTES_PER_PARAMETER",
    "METHODS",
    "DownstreamClassifier",
    "DwGCLConfig",
    "HSCAConfig",
    "MemoryEstimate",
    "Method",
    "MethodConfig",
    "NodeTable",
    "Output",
    "SUBLIMEConfig",
    "SupervisedConfig",
    "TrainingContext",
    "build_input_data",
    "resolve_cluster_count",
]
