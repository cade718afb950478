"""Loops and branches inside a traced kernel."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from numba.core import cgutils

from .values import Value


class MutableVariables:
    """Variables that keep their values across loop iterations and branches."""

    def __init__(self, initial: Sequence[Value]) -> None:
        self._builder = initial[0].builder
        self._slots = [cgutils.alloca_once(self._builder, x.ir.type) for x in initial]
        self.set(initial)

    def get(self) -> tuple[Value, ...]:
        """Load the current values."""
        return tuple(Value(self._builder, self._builder.load(slot)) for slot in self._slots)

    def set(self, values: Sequence[Value]) -> None:
        """Store new values."""
        for slot, value in zip(self._slots, values, strict=True):
            self._builder.store(value.ir, slot)


def emit_range(start: Value | int, stop: Value, step: int = 1) -> Iterator[Value]:
    """Emit a loop: the body of a `for` over it is traced once and runs for each index."""
    first = start if isinstance(start, Value) else stop.make_constant(start)
    increment = stop.make_constant(step)
    with cgutils.for_range_slice(stop.builder, first.ir, stop.ir, increment.ir) as (index, _):
        yield stop.wrap_instruction(index)


def emit_if(condition: Value) -> AbstractContextManager[object]:
    """Emit a branch: the body of a `with` on it runs only if `condition` holds."""
    return condition.builder.if_then(condition.ir)


def emit_branches(condition: Value) -> AbstractContextManager[Any]:
    """Emit a two-way branch: a `with` on it yields a context for true, as likely, and for false."""
    return condition.builder.if_else(condition.ir, likely=True)


def emit_if_else(
    condition: Value, if_true: Callable[[], Value], if_false: Callable[[], Value]
) -> Value:
    """Emit a branch that evaluates one of two functions, laid out with `if_true` as likely."""
    builder = condition.builder
    incoming = []
    with emit_branches(condition) as arms:
        for arm, function in zip(arms, (if_true, if_false), strict=True):
            with arm:
                incoming.append((function().ir, builder.block))
    result = builder.phi(incoming[0][0].type)
    for value_and_block in incoming:
        result.add_incoming(*value_and_block)
    return condition.wrap_instruction(result)
