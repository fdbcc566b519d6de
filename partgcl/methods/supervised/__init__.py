"""Supervised node classification, as in Cluster-GCN."""
