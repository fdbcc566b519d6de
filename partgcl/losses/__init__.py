"""Contrastive losses whose pairwise terms are computed in row blocks."""

from partgcl.losses.cluster import cluster_loss
from partgcl.losses.hard_sample import hard_sample_loss
from partgcl.losses.ntxent import nt_xent
from partgcl.losses.pairwise import pairwise_loss, row_blocks

__all__ = ["cluster_loss", "hard_sample_loss", "nt_xent", "pairwise_loss", "row_blocks"]
