"""Bytes to cells, by one library call for each format."""
