"""Reads edge lists and node tables from delimited text, Parquet and data frames."""
