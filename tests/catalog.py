"""Every measure of one or two distributions. A new entry is covered by every test."""

import functools
from typing import NamedTuple

import numpy as np

import infobits
from tests import oracle


class Case(NamedTuple):
    name: str
    operands: int
    order: float | None = None

    def __str__(self):
        return self.name if self.order is None else f"{self.name}-{self.order}"

    @property
    def normalizes(self):
        return self.name != "generalized_kl_divergence"

    def _bind_function(self, module, prefix=""):
        function = getattr(module, prefix + self.name)
        return function if self.order is None else functools.partial(function, order=self.order)

    def __call__(self, *operands, normalize=True, **options):
        if self.normalizes:
            options["normalize"] = normalize
        return self._bind_function(infobits)(*operands[: self.operands], **options)

    def compute_expected(self, *operands):
        return self._bind_function(oracle, "compute_")(*operands[: self.operands])


WITHOUT_ORDER = [
    Case("entropy", 1),
    Case("perplexity", 1),
    Case("cross_entropy", 2),
    Case("kl_divergence", 2),
    Case("generalized_kl_divergence", 2),
    Case("js_divergence", 2),
    Case("js_distance", 2),
    Case("jeffreys_divergence", 2),
    Case("hellinger_distance", 2),
    Case("total_variation_distance", 2),
]
ORDERS = [0, 1e-9, 0.1, 0.5, 1 - 1e-10, 1, 1 + 1e-10, 2, 7.5, 1e4, np.inf]
FAMILIES = [("renyi_entropy", 1), ("tsallis_entropy", 1), ("renyi_divergence", 2)]
EVERY_ORDER = WITHOUT_ORDER + [Case(*family, order) for family in FAMILIES for order in ORDERS]
MEASURES = WITHOUT_ORDER + [
    Case(*family, order) for family in FAMILIES[::2] for order in (0.3, 2, np.inf)
]
SINGLE_PASS_MEASURES = [
    *WITHOUT_ORDER,
    *(Case("renyi_entropy", 1, order) for order in (0, 0.5, 2, 3, np.inf)),
    *(Case("renyi_divergence", 2, order) for order in (0.5, 2, np.inf)),
]
