"""Converts files of earlier formats when they are read."""
