"""Everything that a comparison of two models needs from one pair of rows."""

from typing import NamedTuple

from ..._jit.memory import Array
from ..._jit.row_loop import Rows
from ..._jit.values import F64, Value, where
from ..._jit.vector_math import log1p, two_sum
from .driver import RowContext, RowMeasure, RowResult
from .softmax_pairs import KLDivergence, LogitPair


class ComparisonValues[T](NamedTuple):
    """The results for a token, in nats."""

    kl: T
    reverse_kl: T
    reference_loss: T
    candidate_loss: T
    extra_loss: T
    """candidate_loss − reference_loss, without cancellation."""

    reference_top_id: T
    candidate_top_id: T
    reference_log_total: T
    """The log-sum-exp of the logits."""

    candidate_log_total: T


def find_first_matches(rows: Rows, arrays: list[Array], values: list[Value]) -> list[Value]:
    """Return, as a float64, the first column of each array that equals its entry of `values`."""
    readers = [rows.make_reader(array) for array in arrays]
    no_match = rows.to_working_integers(-rows.column_count).splat(rows.lanes)

    def compute_negated_columns(column: Value) -> list[Value]:
        return [
            where(read(column).equals(value), -rows.get_column_indices(column), no_match)
            for read, value in zip(readers, values, strict=True)
        ]

    negated_columns = rows.compute_maxima(compute_negated_columns, [no_match] * len(arrays))
    return [(-column).cast("sitofp", F64) for column in negated_columns]


def compute_comparison(
    context: RowContext, p_logits: Array, q_logits: Array, targets: Array
) -> RowResult:
    """Compute the `ComparisonValues` of two rows of logits, with no temperature or cap."""
    rows, pair = context.rows, LogitPair(context, p_logits, q_logits)
    divergence = KLDivergence(pair, with_reverse=True)
    top_ids = find_first_matches(rows, [p_logits, q_logits], pair.maxima)
    target, _ = rows.read_target_classes(targets)
    p_logit, q_logit = (rows.load_at_column(logits, target) for logits in (p_logits, q_logits))
    p_max, q_max = (row_max.to_precision(F64) for row_max in pair.maxima)
    p_log_total = log1p(divergence.p_total - 1.0)
    q_log_total = p_log_total + divergence.log_total_ratio
    q_log_total = where(q_log_total < 0.0, 0.0, q_log_total)
    p_loss, q_loss = (p_max - p_logit) + p_log_total, (q_max - q_logit) + q_log_total
    (high, low), offset = two_sum(q_logit, -p_logit), two_sum(q_max, -p_max)
    extra_loss = divergence.log_total_ratio - ((high - offset[0]) + (low - offset[1]))
    extra_loss = where(extra_loss.equals(extra_loss), extra_loss, q_loss - p_loss)
    losses, log_totals = [p_loss, q_loss, extra_loss], [p_max + p_log_total, q_max + q_log_total]
    return RowResult([*divergence.values, *losses, *top_ids, *log_totals], divergence.is_accurate)


COMPARISON = RowMeasure(
    compute_comparison, value_count=len(ComparisonValues._fields), class_input_index=2
)
