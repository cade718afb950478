"""Units. Everything is computed in nats and converted here."""

import math
import numbers
from typing import Literal

type Base = float | Literal["e"]

_COMMON_UNITS = {2: math.log(2), "e": 1.0}


def get_nats_per_unit(base: Base) -> float:
    """Validate `base`, and return the divisor that converts nats to its unit."""
    if type(base) in (int, str) and base in _COMMON_UNITS:
        return _COMMON_UNITS[base]
    if isinstance(base, numbers.Real) and 1 < float(base) < math.inf:
        return math.log(base)
    error = ValueError if isinstance(base, numbers.Real | str) else TypeError
    raise error(f'base must be a number above 1 (2 for bits) or "e" (for nats), not {base!r}')


def get_unit_name(base: Base) -> str:
    names = {math.log(2): "bits", 1.0: "nats", math.log(10): "hartleys"}
    return names.get(get_nats_per_unit(base), f"base-{base} digits")
