"""Everything that is stored in a run directory."""
