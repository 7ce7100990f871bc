import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks

from fastgabor import DCV, BlockFLD, InputError, RBFNetwork

import naive


def clusters(rng, sizes, features, spread=0.5):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    centres = rng.normal(size=(len(sizes), features))
    return centres[labels] + rng.normal(0, spread, (len(labels), features)), labels


@parametrize_with_checks(
    [BlockFLD(), RBFNetwork(), RBFNetwork(solver="delta", tol=0.05, max_epochs=300)]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_dcv_fails_scikit_learn_checks_only_for_want_of_a_null_space():
    """Most checks fit far more samples than features, where DCV does not exist."""
    for result in check_estimator(DCV(), on_fail=None, on_skip=None):
        error = result["exception"]
        if result["status"] == "failed":
            assert "null space" in f"{error} {error.__cause__}", result["check_name"]


@pytest.mark.parametrize("features", [6, 25, 90])
@pytest.mark.parametrize("sizes", [[5] * 6, [2, 9, 1, 4], [3, 3], [2] * 15])
def test_block_fld_agrees_with_a_dense_eigensolver(sizes, features, rng):
    samples, labels = clusters(rng, sizes, 2 * features)
    samples, labels = np.vstack([samples, samples[:1]]), np.append(labels, 0)
    groups, probes = rng.permutation(2 * features) % 2, rng.normal(size=(7, 2 * features))
    cosines = []
    for chosen in groups == 0, groups == 1:
        directions = naive.fisher_directions(samples[:, chosen], labels, 0.3)
        projected = (probes - samples.mean(axis=0))[:, chosen] @ directions
        projected /= np.linalg.norm(projected, axis=1, keepdims=True)
        cosines.append(projected @ projected.T)
    found = BlockFLD(groups).fit(samples, labels).transform(probes)
    np.testing.assert_allclose(found @ found.T, np.mean(cosines, axis=0), atol=1e-8)


@pytest.mark.parametrize("regularization", [0, 0.3])
@pytest.mark.parametrize(("features", "spread"), [(8, 0.5), (300, 0.5), (300, 0)])
def test_block_fld_in_single_precision(features, spread, regularization, rng):
    samples, labels = clusters(rng, [4] * 8, features, spread)
    samples, probes = samples.astype(np.float32), rng.normal(size=(7, features))
    single, double = (
        BlockFLD(regularization=regularization).fit(samples.astype(dtype), labels).transform(probes)
        for dtype in (np.float32, np.float64)
    )
    np.testing.assert_allclose(single @ single.T, double @ double.T, atol=1e-4)


def test_block_fld_passes_over_a_constant_group(rng):
    samples, labels = clusters(rng, [4] * 5, 60)
    samples[:, :30] = 1
    found = BlockFLD(np.arange(60) // 30, n_components=3).fit_transform(samples, labels)
    assert found.shape == (20, 3)
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1)


@pytest.mark.parametrize("sizes", [[5] * 6, [2, 9, 1, 4], [3, 3], [1, 1, 1]])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dcv_collapses_each_class_to_its_common_vector(sizes, dtype, rng):
    samples, labels = clusters(rng, sizes, 50)
    samples, labels = np.vstack([samples, samples[:2]]).astype(dtype), np.append(labels, labels[:2])
    found = DCV().fit_transform(samples, labels)
    firsts = np.unique(labels, return_index=True)[1]
    differences = (samples - samples[firsts][labels]).astype(np.float64)
    # By default, pinv may take the rounding that the repeated rows leave for a direction.
    inverse = np.linalg.pinv(differences, rtol=1e-10)
    common = samples[firsts] - samples[firsts] @ inverse @ differences
    common -= common.mean(axis=0)
    assert found.shape[1] == len(sizes) - 1
    np.testing.assert_allclose(found, found[firsts][labels], atol=1e-4)
    np.testing.assert_allclose(found[firsts] @ found[firsts].T, common @ common.T, atol=1e-3)


@pytest.mark.parametrize("estimator", [DCV(), BlockFLD()], ids=type)
def test_results_ignore_the_order_of_samples(estimator, rng):
    samples, labels = clusters(rng, [4] * 5, 50)
    order = rng.permutation(20)
    first, second = (clone(estimator).fit(samples[o], labels[o]) for o in (order, order[::-1]))
    np.testing.assert_allclose(first.transform(samples), second.transform(samples), atol=1e-8)


@pytest.mark.parametrize("estimator", [DCV(), BlockFLD()], ids=type)
def test_classes_of_nothing_but_duplicates(estimator, rng):
    samples, labels = clusters(rng, [3] * 4, 50, spread=0)
    points = estimator.fit_transform(samples, labels)
    assert RBFNetwork().fit(points, labels).score(points, labels) == 1


def test_rbf_outputs_follow_the_formula(rng):
    samples, labels = clusters(rng, [6] * 4, 5)
    network = RBFNetwork(normalize=True).fit(samples, labels)
    scaled = np.array([2 * (row - row.min()) / np.ptp(row) - 1 for row in samples])
    centres = np.array([scaled[labels == label].mean(axis=0) for label in range(4)])
    width = np.median([np.sum((centres[i] - centres[j]) ** 2) for i in range(4) for j in range(i)])
    hidden = np.exp(-np.sum((scaled[:, None] - centres) ** 2, axis=2) / width)
    expected = hidden @ np.linalg.pinv(hidden) @ np.eye(4)[labels]
    np.testing.assert_allclose(network.decision_function(samples), expected, atol=1e-9)


def test_epochs_are_the_delta_rule_sample_by_sample(rng):
    samples, labels = clusters(rng, [3] * 4, 5)
    with pytest.warns(ConvergenceWarning):
        network = RBFNetwork(solver="delta", max_epochs=3, random_state=0).fit(samples, labels)
    hidden = np.exp(-np.sum((samples[:, None] - network.centers_) ** 2, axis=2) / network.width_**2)
    random = np.random.RandomState(0)
    weights, rate = random.uniform(-0.1, 0.1, (4, 4)), 1 / np.sum(hidden**2, axis=1).max()
    for index in np.tile(range(12), 3):
        weights += rate * np.outer(
            hidden[index], np.eye(4)[labels[index]] - hidden[index] @ weights
        )
    np.testing.assert_allclose(network.weights_, weights, atol=1e-12)


@pytest.mark.parametrize(("spread", "within"), [(0, 1e-5), (0.5, 5e-3)])
def test_delta_rule_converges_to_the_direct_solution(spread, within, rng):
    samples, labels = clusters(rng, [5] * 6, 10, spread)
    delta = RBFNetwork(solver="delta", tol=1e-14, max_epochs=10**5, random_state=0).fit(
        samples, labels
    )
    assert 1 < delta.n_epochs_ < 10**5
    np.testing.assert_allclose(
        delta.outputs(samples), RBFNetwork().fit(samples, labels).outputs(samples), atol=within
    )


@pytest.mark.parametrize(
    ("estimator", "sizes", "features", "cause"),
    [
        (BlockFLD(), [5], 9, "2 classes"),
        (DCV(), [5], 9, "2 classes"),
        (RBFNetwork(), [5], 9, "2 classes"),
        (DCV(), [6, 6], 10, "null space"),
        (BlockFLD(), [1, 1, 1], 9, "two or more samples"),
        (BlockFLD([0, 1]), [3, 3], 9, "groups"),
        (RBFNetwork(normalize=True), [3, 3], 1, "normalize"),
        (RBFNetwork(width=0), [3, 3], 2, "width"),
    ],
)
def test_too_little_to_learn_from_is_a_clear_error(estimator, sizes, features, cause, rng):
    with pytest.raises(InputError, match=cause):
        estimator.fit(*clusters(rng, sizes, features))


@pytest.mark.parametrize("estimator", [BlockFLD(), DCV()])
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_samples_unit_changes_only_the_scale(estimator, unit, rng):
    samples, labels = clusters(rng, [4] * 5, 40)
    samples[1] = samples[0]
    expected = clone(estimator).fit_transform(samples, labels)
    found = clone(estimator).fit_transform(samples * unit, labels)
    np.testing.assert_allclose(found / found.max(), expected / expected.max(), atol=1e-6)


@pytest.mark.parametrize("estimator", [BlockFLD(), DCV()])
def test_each_axis_has_its_largest_entry_positive(estimator, rng):
    axes = np.vstack(clone(estimator).fit(*clusters(rng, [3] * 9, 40)).components_)
    np.testing.assert_array_equal(axes.max(axis=1), np.abs(axes).max(axis=1))


def test_classes_with_one_common_vector_are_refused(rng):
    with pytest.raises(InputError, match="one common vector"):
        DCV().fit(np.tile(rng.normal(size=(2, 9)), (2, 1)), [0, 0, 1, 1])
