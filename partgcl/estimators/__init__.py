"""The methods as Python objects that follow scikit-learn's conventions."""

from partgcl.estimators.base import Estimator, load_model
from partgcl.estimators.builtin import HSCA, SUBLIME, DwGCL, Supervised

__all__ = ["HSCA", "SUBLIME", "DwGCL", "Estimator", "Supervised", "load_model"]
