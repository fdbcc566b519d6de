"""Transforms that are computed once per graph, before training."""
