"""Triton implementations of the losses. They are imported only on a CUDA device."""
