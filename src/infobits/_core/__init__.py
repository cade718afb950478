"""Validation, tiling, threads and units, shared by every measure."""
