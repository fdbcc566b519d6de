"""The HTML report of a run. It is built from the run directory alone, and does not import torch."""
