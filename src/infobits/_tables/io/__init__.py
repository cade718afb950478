"""Read tables from files and frames, as batches of typed columns."""
