"""DCV and the RBF network, against the bare matrix products and Cholesky that they need."""

from functools import partial

import numpy as np
import pytest
from scipy import linalg

import fastgabor as fg

from sizes import size


def samples(people, features, dtype):
    """Five of each person."""
    rng, labels = np.random.default_rng(0), np.arange(people).repeat(5)
    noise = rng.standard_normal((len(labels), features))
    return (rng.standard_normal((people, features))[labels] + noise / 2).astype(dtype), labels


@pytest.mark.parametrize("people", [40, 200])
@pytest.mark.parametrize("step", ["fit", "transform"])
def test_dcv(race, step, people):
    rows, labels = samples(size(people, 4), size(25_760, 300), np.float32)
    dcv = fg.DCV(n_jobs=1).fit(rows, labels)
    projected = dcv.transform(rows)
    np.testing.assert_allclose(projected[1::5], projected[::5], atol=1e-2)
    doubles, mixtures = rows.astype(np.float64), np.ones((len(dcv.components_), len(rows)))

    def bare_fit():  # It learns in float64.
        linalg.cholesky(doubles @ doubles.T, check_finite=False)
        return mixtures @ doubles

    jobs = {
        "fit": (bare_fit, partial(dcv.fit, rows, labels)),
        "transform": (partial(np.matmul, rows, dcv.components_.T), partial(dcv.transform, rows)),
    }
    work = f"DCV.{step}, {len(rows):,} x {rows.shape[1]:,}"
    race(work, "its bare products", *jobs[step], items=1, rounds=4)


@pytest.mark.parametrize("people", [200, 1000])
@pytest.mark.parametrize("step", ["fit", "outputs"])
def test_rbf(race, step, people):
    rows, labels = samples(size(people, 9), size(people, 9) - 1, np.float64)
    network = fg.RBFNetwork(n_jobs=1).fit(rows, labels)
    assert network.score(rows, labels) > 0.9
    centers, targets = network.centers_, np.eye(len(network.centers_))[labels]

    def bare_fit():
        centers @ centers.T
        hidden = rows @ centers.T
        gram = hidden.T @ hidden + np.eye(len(centers))
        return linalg.cho_solve(linalg.cho_factor(gram), hidden.T @ targets)

    jobs = {
        "fit": (bare_fit, partial(network.fit, rows, labels)),
        "outputs": (lambda: rows @ centers.T @ network.weights_, partial(network.outputs, rows)),
    }
    work = f"RBFNetwork.{step}, {len(rows):,} samples of {len(centers):,} classes"
    race(work, "its bare products", *jobs[step], items=1, rounds=4)
