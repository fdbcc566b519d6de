"""SUBLIME: unsupervised graph structure learning."""
