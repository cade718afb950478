"""Estimators for categorical variables."""
