"""Scores partitions, and a run's output against true labels."""
