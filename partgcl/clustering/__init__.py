"""Clusters node embeddings."""
