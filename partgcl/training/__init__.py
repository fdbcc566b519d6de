"""Plans a run and trains a method. Nothing here reads or writes a run directory."""
