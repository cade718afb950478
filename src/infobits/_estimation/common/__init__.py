"""Samples, columns and intervals, shared by all estimators."""
