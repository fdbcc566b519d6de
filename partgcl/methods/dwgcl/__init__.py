"""DwGCL: node classification from few labels, with distance-wise contrast."""
