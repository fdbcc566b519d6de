"""One reader for each graph file format."""
