"""Estimators for continuous and mixed variables."""
