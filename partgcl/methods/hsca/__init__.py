"""HSCA: hard-sample-aware contrastive graph clustering."""
