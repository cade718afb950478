"""Fit families of distributions by minimum KL divergence, and rank them."""

from .ranking import fit
from .report import Fit, FitReport

__all__ = ["Fit", "FitReport", "fit"]
