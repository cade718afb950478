"""Drift detection between a reference table and a current one."""
