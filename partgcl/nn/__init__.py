"""Torch modules that the methods share, and their inference on a whole graph."""
