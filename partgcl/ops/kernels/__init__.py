"""Triton implementations of operations. They are imported only on a CUDA device."""
