from itertools import islice, permutations

import numpy as np
import pytest
from scipy.linalg import expm

from rtbss.kernels import tiles
from rtbss.models import covariance
from rtbss.models.gaussian.local_gaussian import LocalGaussian
from rtbss.models.mixture.alignment import align
from rtbss.models.mixture.cacgmm import Cacgmm
from rtbss.models.mixture.variational import random_start, variational_em
from rtbss.models.mixture.watson import WatsonMixture, bingham_moments
from rtbss.transforms.grid import Grid
from tests.models.sampling import BINS, complex_normal, covariances, mixture_points, tiled, to_matrices

kinds = pytest.mark.parametrize("kind", [WatsonMixture, Cacgmm])


def fit(kind, points, classes, iterations, rng):
    start = tiles.tile(rng.dirichlet(np.full(classes, 0.3), points.shape[:2]))
    return list(islice(variational_em(kind, tiled(points), start), iterations))


@kinds
@pytest.mark.parametrize(("size", "classes", "seed"), [(2, 3, 0), (2, 7, 1), (3, 4, 2), (6, 3, 3)])
def test_the_bound_never_falls(kind, size, classes, seed):
    rng = np.random.default_rng(seed)
    points, _ = mixture_points(rng, covariances(rng, 3, size), 200)
    bounds = np.array([step.bound for step in fit(kind, points, classes, 40, rng)])
    assert np.diff(bounds, axis=0).min() > -0.02  # float32 rounding, on bounds of some hundreds
    assert (bounds[-1] - bounds[0]).min() > 1


@kinds
def test_classes_are_recovered_from_samples(kind):
    rng = np.random.default_rng(0)
    points, labels = mixture_points(rng, covariances(rng, 3, 4, spread=0.02), 300)
    found = tiles.untile(fit(kind, points, 3, 60, rng)[-1].responsibility).argmax(axis=2)
    agreement = np.max([np.mean(np.array(order)[found] == labels, axis=1) for order in permutations(range(3))], axis=0)
    assert np.median(agreement) > 0.93


def test_spare_classes_die_out():
    rng = np.random.default_rng(0)
    points, _ = mixture_points(rng, covariances(rng, 2, 3, spread=0.02), 300)
    alive = np.count_nonzero(tiles.untile(fit(Cacgmm, points, 6, 200, rng)[-1].counts) > 1, axis=1)
    assert np.median(alive) == 2


@pytest.mark.parametrize(("size", "sources"), [(2, 2), (2, 3), (4, 3)])
def test_spare_watson_classes_die_out_on_points_from_that_model(size, sources):
    """Such points lie evenly around their lines. Other spreads have heavier tails, which keep spare classes."""
    rng = np.random.default_rng(0)
    lines = np.linalg.qr(complex_normal(rng, BINS, size, size))[0] @ np.exp(
        2j * np.pi * np.outer(range(size), range(sources)) / sources
    )
    centres = lines.mT[:, rng.integers(sources, size=300)] / np.sqrt(size)
    off = complex_normal(rng, *centres.shape)
    off = 0.1 * (off - centres * np.vecdot(centres, off)[..., None])
    points = tiled(centres * np.sqrt(1 - np.vecdot(off, off).real)[..., None] + off)
    last = list(islice(variational_em(WatsonMixture, points, random_start(points, 7, rng)), 300))[-1]
    assert np.mean(np.count_nonzero(tiles.untile(last.counts) > 1, axis=1) == sources) > 0.8


def test_alignment_undoes_any_order_of_eight_classes():
    rng, grid = np.random.default_rng(0), Grid(8000, 512, 8)
    truth = np.eye(8)[rng.integers(8, size=200)] + rng.random((256, 200, 8))
    shuffled = np.stack([each[:, rng.permutation(8)] for each in truth])
    aligned = tiles.untile(align(tiles.tile(shuffled), grid, rng))
    order = np.argmax(truth[0].T @ aligned[0], axis=0)
    np.testing.assert_allclose(aligned, truth[..., order], atol=1e-6)


@pytest.mark.parametrize("concentration", [[0, 0], [3, 0], [400, 2], [9, 8.99, 0], [60, 20, 5, 5, 0]])
def test_bingham_moments_are_near_the_exact_ones(concentration):
    def normaliser(values):  # the divided difference of exp
        return expm(np.diag(values - max(concentration)) + np.eye(len(values), k=1))[0, -1]

    values = np.array(concentration, float)
    exact = [normaliser(np.append(values, value)) / normaliser(values) for value in values]
    np.testing.assert_allclose(bingham_moments(values[None, None])[0, 0], exact, atol=0.05)


def test_the_local_gaussian_model_finds_the_covariances():
    rng = np.random.default_rng(0)
    truth = covariances(rng, 2, 3, spread=0.01)
    roots, loudness = np.linalg.cholesky(truth), np.exp(2 * np.sin(np.arange(300)[:, None] / [7, 11]))
    noise = rng.standard_normal((BINS, 300, 2, 3, 2)) @ np.array([1, 1j])
    points = tiled(np.einsum("fkij,ftkj,tk->fti", roots, noise, loudness))
    shares = tiles.tile(np.tile(loudness / loudness.sum(axis=1, keepdims=True), (BINS, 1, 1)))
    model = LocalGaussian.start(points, shares, covariance.scatter(points, shares))

    def error():
        return np.median(np.linalg.norm(to_matrices(model.spatial_covariance)[:, :2] - truth, axis=(2, 3)))

    assert error() > 0.15
    for _ in range(25):
        model = model.updated(points)
    assert error() < 0.05
