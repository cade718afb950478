"""Seeded tables for the drift tests."""

import numpy as np
import polars as pl
from scipy import signal

START = np.datetime64("2026-01-05T00:00", "us")


def sample_table(rng, row_count):
    return {
        "normal": rng.normal(size=row_count),
        "skewed": np.where(rng.random(row_count) < 0.05, np.nan, rng.lognormal(0, 3, row_count)),
        "zeros": rng.exponential(size=row_count) * (rng.random(row_count) < 0.1),
        "count": rng.poisson(3, row_count),
        "rare": rng.random(row_count) < 0.02,
        "zipf": np.minimum(rng.zipf(1.3, row_count), 5000).astype(str),
    }


def sample_ar1(rng, row_count, coefficient):
    noise = rng.normal(size=row_count + 500) * np.sqrt(1 - coefficient**2)
    return signal.lfilter([1], [1, -coefficient], noise)[500:]


def sample_orders(rng, first_day, day_count, rows_per_day=150):
    """Orders from three stores, larger at weekends, with a continuing ID and timestamp."""
    row_count = day_count * rows_per_day
    days = np.sort(rng.uniform(first_day, first_day + day_count, row_count))
    stores = rng.integers(3, size=row_count)
    basket = rng.normal(size=row_count) + 0.7 * (days % 7 >= 5) + stores
    return pl.DataFrame(
        {
            "order_id": first_day * rows_per_day + np.arange(row_count),
            "time": START + (days * 86_400e6).astype(np.int64),
            "store": np.array(["east", "north", "west"])[stores],
            "amount": np.exp(basket / 2).round(2),
            "items": rng.poisson(np.exp(basket / 3)),
            "payment": rng.choice(["card", "cash", "voucher"], row_count, p=[0.6, 0.3, 0.1]),
        }
    )


def get_day(index):
    return (START + np.timedelta64(index, "D")).item()


def replace_values(frame, condition, name, value):
    return frame.with_columns(pl.when(condition).then(value).otherwise(name).alias(name))


def has_any_flag(report):
    return bool(report.drifted) or report.joint.drifted
