import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics

import infobits as ib
from tests import oracle
from tests.oracle import assert_close

VARIABLES = [
    ("joint_entropy", 2),
    ("conditional_entropy", 2),
    ("mutual_information", 2),
    ("normalized_mutual_information", 2),
    ("conditional_mutual_information", 3),
    ("total_correlation", 2),
    ("total_correlation", 4),
]


def generate_hard_tables(variables):
    rng = np.random.default_rng(0)
    shape = (3, 9, 2, 2)[:variables]
    noise = rng.random(shape)
    independent = np.einsum(*(x for axis, n in enumerate(shape) for x in (rng.random(n), [axis])))
    yield noise
    yield noise * (noise > 0.5)
    yield np.where(np.indices(shape)[0] == 1, 0, noise)
    yield np.exp(-90 * noise)
    yield independent * (1 + 1e-9 * noise)
    yield np.where(noise == noise.max(), 1, 1e-25 * noise)
    yield 10**15 + (3 * noise).astype(int)
    yield 1.7e308 * noise
    yield 1e-318 * noise


def as_cells(table):
    return {index: table[index] for index in np.ndindex(table.shape)}


@pytest.mark.parametrize(("name", "variables"), VARIABLES)
def test_against_mpmath(name, variables):
    for table in generate_hard_tables(variables):
        expected = getattr(oracle, f"compute_{name}")(table)
        for convert in (np.asarray, np.asfortranarray, sparse.coo_array, as_cells):
            assert_close(getattr(ib, name)(convert(table), normalize=True), expected)


def test_pointwise_against_mpmath():
    for table in generate_hard_tables(2):
        expected = oracle.compute_pointwise_mutual_information(table)
        assert_close(ib.pointwise_mutual_information(table, normalize=True), expected, 1e-8)
        listed = ib.pointwise_mutual_information(sparse.csr_array(table), normalize=True)
        assert_close(listed.toarray(), np.where(table > 0, expected, 0), 1e-8)


@pytest.mark.parametrize(("name", "variables"), VARIABLES)
def test_batches_and_axes(name, variables):
    tables = np.array(list(generate_hard_tables(variables)))
    measure = getattr(ib, name)
    actual = measure(np.moveaxis(tables, 0, -1), axes=tuple(range(variables)), normalize=True)
    assert_close(actual, [measure(table, normalize=True) for table in tables])


@pytest.mark.parametrize("shape", [(2, 400_001), (400_001, 2), (900, 1100), (600_000, 2, 2)])
def test_large_tables(shape):
    table = np.random.default_rng(1).random((*shape[:-1], shape[-1] + 1))[..., 1:]
    of_x, of_y = (ib.entropy(table.sum(axis), normalize=True) for axis in (-1, -2))
    both = ib.entropy(table.reshape(*shape[:-2], -1), normalize=True)
    for measure, expected in [
        (ib.joint_entropy, both),
        (ib.conditional_entropy, both - of_y),
        (ib.mutual_information, of_x + of_y - both),
        (ib.normalized_mutual_information, 2 - 2 * both / (of_x + of_y)),
    ]:
        np.testing.assert_allclose(measure(table, normalize=True), expected, atol=1e-13)


def test_conditioning_on_many_values():
    table = np.random.default_rng(2).random((2, 2, 300_000))
    each = ib.mutual_information(table, axes=(0, 1), normalize=True)
    expected = np.average(each, weights=table.sum(axis=(0, 1)))
    assert_close(ib.conditional_mutual_information(table, normalize=True), expected)


@pytest.mark.parametrize("average", ["arithmetic", "geometric", "min", "max"])
def test_normalized_agrees_with_scikit_learn(average):
    x, y = np.random.default_rng(3).integers(0, [[3], [5]], (2, 60))
    for a, b in [(x, y), (x, x), (x * 0, y), (x * 0, y * 0)]:
        expected = metrics.normalized_mutual_info_score(a, b, average_method=average)
        actual = ib.normalized_mutual_information(
            pd.crosstab(a, b), average=average, normalize=True
        )
        assert_close(actual, expected, 1e-10)


def test_labeled_tables():
    frame = pd.DataFrame({"x": list("aabbb"), "y": list("uvvvw")})
    table = pd.crosstab(frame.x, frame.y)
    for form in (table, frame.value_counts(), table.T.to_dict()):
        assert_close(
            ib.conditional_entropy(form, normalize=True), oracle.compute_conditional_entropy(table)
        )
    pointwise = ib.pointwise_mutual_information(table, normalize=True)
    assert_close(pointwise.loc["a", "u"], np.log2(2.5))
    assert ib.pointwise_mutual_information(table.T.to_dict()) == pointwise.T.to_dict()


@pytest.mark.parametrize("density", [0.1, 1])
def test_sparse_table_of_several_blocks(density):
    rng, size = np.random.default_rng(5), int((140_000 / density) ** 0.5)
    table = sparse.random_array((size, size), density=density, format="csr", rng=rng)
    table.data += 40 * (density == 1)  # nearly independent, so that the cells' terms cancel
    dense = table.toarray()
    for name in ("conditional_entropy", "mutual_information", "normalized_mutual_information"):
        measure = getattr(ib, name)
        assert_close(measure(table, normalize=True), measure(dense, normalize=True))
    pointwise = ib.pointwise_mutual_information(table, normalize=True)
    expected = ib.pointwise_mutual_information(dense, normalize=True)[dense > 0]
    np.testing.assert_allclose(pointwise.data, expected, 1e-12)


def test_one_to_one_table_scores_exactly_one():
    table = np.diag(np.random.default_rng(6).random(300))[::-1]
    for form in (table, sparse.csr_array(table)):
        assert ib.normalized_mutual_information(form, average="max", normalize=True) == 1


def test_a_huge_sparse_table():
    table = sparse.coo_array(([1, 1], ([0, 10**9], [5, 10**10])), shape=(10**12, 10**12))
    assert ib.mutual_information(table, normalize=True) == 1


def test_capacity_of_known_channels():
    for flip in (0.11, 1e-15, 0.5 - 2**-20, 0.5):
        expected = 1 - oracle.compute_entropy([flip, 1 - flip])
        assert_close(ib.channel_capacity([[1 - flip, flip], [flip, 1 - flip]]), expected)
    assert_close(ib.channel_capacity([[0.7, 0.3, 0], [0, 0.3, 0.7]]), 0.7)
    for lost in oracle.to_exact([0.25, 0.5, 1 - 2**-20]):  # the Z channel
        expected = oracle.log(1 + (1 - lost) * lost ** (lost / (1 - lost)), 2)
        assert_close(ib.channel_capacity([[1, 0], [float(lost), float(1 - lost)]]), expected)
    assert_close(ib.channel_capacity(sparse.eye_array(2**15)), 15)
    assert_close(ib.channel_capacity({"a": {"x": 1}, "b": {"x": 1, "y": 1}}), np.log2(1.25))
    assert_close(ib.channel_capacity([np.eye(2), np.full((2, 2), 0.5)]), [1, 0])


@pytest.mark.parametrize("shape", [(3, 3), (40, 5), (5, 40), (60, 60), (1500, 12), (400, 300)])
@pytest.mark.parametrize("kind", ["peaked", "flat", "gaussian"])
def test_capacity_meets_its_upper_bound(shape, kind):
    noise = np.random.default_rng(4).random(shape)
    distance = np.linspace(-3, 3, shape[0])[:, None] - np.linspace(-6, 6, shape[1])
    rows = {"peaked": noise**12, "flat": 1 + 0.05 * noise, "gaussian": np.exp(-(distance**2))}[kind]
    rows /= rows.sum(axis=1, keepdims=True)
    capacity, inputs = ib.channel_capacity(rows, return_input=True)
    assert_close(ib.mutual_information(inputs[:, None] * rows), capacity)
    assert_close(ib.kl_divergence(rows, inputs @ rows).max(), capacity)
