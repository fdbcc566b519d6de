"""The ``partgcl`` command: argument parsing and printing."""
