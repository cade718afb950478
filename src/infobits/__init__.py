"""Entropy, cross-entropy, KL divergence and mutual information: accurate and fast.

Names load on first use, so that importing the package costs next to nothing.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
