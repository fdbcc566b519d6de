"""Contrastive graph learning on partition batches, for graphs too large for one batch."""

from pkgutil import extend_path
from typing import TYPE_CHECKING

# partitioners/ and samplers/ are beside this directory in a clone, and inside it once installed.
__path__ = extend_path(__path__, __name__)

from partgcl.errors import InputError
from partgcl.runtime.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from partgcl import losses, partitioners, samplers
    from partgcl.data import load
    from partgcl.estimators import HSCA, SUBLIME, DwGCL, Estimator, Supervised, load_model
    from partgcl.nn.chunked_inference import infer
    from partgcl.nn.model_checks import check_model
    from partgcl.partitioners import Partition, partition
    from partgcl.samplers import ClusterData, ClusterLoader

_MODULES = {
    "ClusterData": "samplers",
    "ClusterLoader": "samplers",
    "DwGCL": "estimators",
    "Estimator": "estimators",
    "HSCA": "estimators",
    "Partition": "partitioners",
    "SUBLIME": "estimators",
    "Supervised": "estimators",
    "check_model": "nn.model_checks",
    "infer": "nn.chunked_inference",
    "load": "data",
    "load_model": "estimators",
    "losses": "losses",
    "partition": "partitioners",
    "partitioners": "partitioners",
    "samplers": "samplers",
}
__getattr__ = make_lazy_getattr(__name__, _MODULES)
__all__ = [
    "HSCA",
    "SUBLIME",
    "ClusterData",
    "ClusterLoader",
    "DwGCL",
    "Estimator",
    "InputError",
    "Partition",
    "Supervised",
    "check_model",
    "infer",
    "load",
    "load_model",
    "losses",
    "partition",
    "partitioners",
    "samplers",
]
