"""Stand-ins for scikit-learn's information scores, with its arguments and its unit, the nat."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
