"""Tensor and sparse-matrix operations without parameters."""
