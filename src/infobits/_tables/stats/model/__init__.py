"""A cross-validated model of the target, for conditions that are too many to count."""
