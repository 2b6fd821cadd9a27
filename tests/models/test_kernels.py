"""Each kernel against its plain formula."""

import numpy as np
import pytest
from scipy.ndimage import correlate1d
from scipy.special import softmax

from rtbss.kernels import tiles
from rtbss.kernels.blur import blur, gaussian
from rtbss.kernels.eigen import compose, eigen
from rtbss.kernels.jit import kernel
from rtbss.kernels.lanes import exp2, lanes, log2
from rtbss.models import covariance
from rtbss.models.gaussian import local_gaussian, recursive
from rtbss.models.gaussian.local_gaussian import LocalGaussian
from rtbss.models.mixture import angular
from rtbss.models.mixture.directions import Directions, soften_levels
from rtbss.models.mixture.e_step import Classes, e_step
from rtbss.models.whitening import Whitening
from rtbss.signal import onsets
from rtbss.sources import evidence
from rtbss.sources.onsets import Onsets
from rtbss.transforms.grid import Grid
from tests.models.sampling import BINS, complex_normal, covariances, from_matrices, tiled, to_matrices, untiled

sizes = pytest.mark.parametrize("size", [2, 3, 8, 16])


def without_tones(spatial, amplitude):
    return LocalGaussian(spatial, tiles.tile(amplitude), tiles.full(0, len(spatial), 1, 1))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@kernel
def log_and_exp(values_, logs_, exps_):
    values, logs, exps = lanes(values_), lanes(logs_), lanes(exps_)
    for band in range(values.shape[0]):
        logs[band] = log2(values[band])
        exps[band] = exp2(logs[band])


def test_log_and_exp_are_accurate_over_the_whole_range():
    values = tiles.tile(np.geomspace(1e-25, 1e25, 4096))
    logs, exps = np.empty_like(values), np.empty_like(values)
    log_and_exp(values, logs, exps)
    np.testing.assert_allclose(logs, np.log2(values), atol=2e-5)
    np.testing.assert_allclose(exps, values, rtol=2e-5)


@sizes
def test_inverse_and_determinant(rng, size):
    matrices = covariances(rng, 3, size, spread=1)
    inverse, log_determinant = covariance.invert(from_matrices(matrices))
    np.testing.assert_allclose(to_matrices(inverse) @ matrices - np.eye(size), 0, atol=1e-3)
    np.testing.assert_allclose(tiles.untile(log_determinant), np.log2(np.linalg.det(matrices).real), atol=2e-3)


@sizes
def test_eigenvectors(rng, size):
    factors = complex_normal(rng, BINS, 2, size, size) * np.geomspace(1, 0.01, size)
    matrices = factors @ factors.conj().mT
    values, vectors = eigen(from_matrices(matrices))
    np.testing.assert_allclose(tiles.untile(values), np.linalg.eigvalsh(matrices)[..., ::-1], rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(to_matrices(compose(values, vectors)), matrices, atol=2e-4)


def test_scatter_and_congruence(rng):
    points, weights, matrix = (
        complex_normal(rng, BINS, 20, 3),
        rng.random((BINS, 20, 2)),
        complex_normal(rng, BINS, 4, 3),
    )
    units = points / np.linalg.norm(points, axis=2, keepdims=True)
    expected = np.einsum("ftk,fti,ftj->fkij", weights, units, units.conj())
    scatter = covariance.scatter(tiled(points), tiles.tile(weights))
    np.testing.assert_allclose(to_matrices(scatter), expected, atol=1e-4)
    turned = to_matrices(covariance.congruence(tiled(matrix), scatter))
    np.testing.assert_allclose(turned, matrix[:, None] @ expected @ matrix[:, None].conj().mT, atol=1e-3)


@pytest.mark.parametrize("size", [2, 4, 9])
def test_whitening_makes_the_mixture_white(rng, size):
    mixture = from_matrices(covariances(rng, 1, size, spread=0.01))
    white = to_matrices(covariance.congruence(Whitening.of(mixture, 2).forward, mixture))
    np.testing.assert_allclose(white - np.eye(min(size, 4)), 0, atol=5e-3)


def test_blur(rng):
    values = rng.random((BINS, 9, 2))
    expected = correlate1d(correlate1d(values, gaussian(1.0), 1, mode="nearest"), gaussian(5.0), 0, mode="nearest")
    np.testing.assert_allclose(tiles.untile(blur(tiles.tile(values), 1.0, 5.0)), expected, atol=1e-5)


@pytest.mark.parametrize("is_angular", [True, False])
def test_e_step(rng, is_angular):
    points, forms = complex_normal(rng, BINS, 30, 3), np.linalg.inv(covariances(rng, 4, 3, spread=1))
    offset, prior = rng.random((BINS, 4)), rng.random((BINS, 30, 4))
    classes = Classes(from_matrices(forms), tiles.tile(offset), 3, is_angular)
    found = e_step(tiled(points), classes, prior=tiles.tile(prior), prior_floor=0.1)
    units = points / np.linalg.norm(points, axis=2, keepdims=True)
    distance = np.einsum("fti,fkij,ftj->ftk", units.conj(), forms, units).real
    bits = offset[:, None] - 3 * (np.log2(distance) if is_angular else distance)
    expected = softmax(bits * np.log(2) + np.log(prior + 0.1), axis=2)
    np.testing.assert_allclose(tiles.untile(found.responsibility), expected, atol=1e-4)
    scatter = np.einsum("ftk,fti,ftj->fkij", expected / (distance if is_angular else 1), units, units.conj())
    np.testing.assert_allclose(to_matrices(found.scatter), scatter, atol=1e-3)


@pytest.mark.parametrize("size", [2, 5])
def test_wiener_filter_and_amplitude_step(rng, size):
    points, spatial = complex_normal(rng, BINS, 12, size), covariances(rng, 3, size)
    amplitude = rng.uniform(0.3, 2, (BINS, 12, 3))
    model = without_tones(from_matrices(spatial), amplitude)
    precision = np.linalg.inv(np.einsum("ftk,fkij->ftij", amplitude**2, spatial))
    solved = np.einsum("ftij,ftj->fti", precision, points)
    whitening = Whitening(*[tiled(np.tile(np.eye(size), (BINS, 1, 1)))] * 2)
    image = model.image(1, tiled(points), whitening, model.solve(tiled(points)))
    expected = amplitude[..., 1:2] ** 2 * np.einsum("fij,ftj->fti", spatial[:, 1], solved)
    np.testing.assert_allclose(untiled(image), expected, atol=2e-3)

    ratio = np.einsum("fti,fkij,ftj->ftk", solved.conj(), spatial, solved) / np.einsum(
        "fkij,ftji->ftk", spatial, precision
    )
    stepped = blur(tiles.tile(amplitude * np.sqrt(ratio.real)), local_gaussian.BLUR_FRAMES, local_gaussian.BLUR_BINS)
    np.testing.assert_allclose(model.updated(tiled(points)).amplitude[:, :, :-1], stepped[:, :, :-1], rtol=2e-3)


def test_covariance_step(rng):
    points, spatial, amplitude = (
        complex_normal(rng, BINS, 200, 3),
        covariances(rng, 2, 3, 3),
        rng.uniform(1, 2, (BINS, 200, 2)),
    )
    precision = np.linalg.inv(np.einsum("ftk,fkij->ftij", amplitude**2, spatial))
    solved = np.einsum("ftij,ftj->fti", precision, points)
    observed = np.einsum("ftk,fti,ftj->fkij", amplitude**2, solved, solved.conj())
    step = (np.eye(3) + np.linalg.solve(np.einsum("ftk,ftij->fkij", amplitude**2, precision), observed)) / 2
    expected = step @ spatial @ step.conj().mT
    model = without_tones(from_matrices(spatial), amplitude).updated(tiled(points))
    expected /= np.einsum("fkii->fk", expected)[..., None, None]
    np.testing.assert_allclose(to_matrices(model.spatial_covariance), expected, atol=1e-3)


@pytest.mark.parametrize("size", [2, 5])
def test_a_prior_counts_as_frames_of_its_class_alone(rng, size):
    spatial, known, frames = covariances(rng, 3, size, 1), covariances(rng, 2, size), rng.uniform(0, 9, (BINS, 2))
    observed, expected = tiles.full(0, 2, 2, 3, size, size)
    prior = local_gaussian.Prior(from_matrices(known), tiles.tile(frames))
    local_gaussian._add_prior(0, 2, from_matrices(spatial), prior, observed, expected)
    inverse = np.linalg.inv(spatial[:, :2])
    level = size / np.einsum("fkij,fkji->fk", inverse, known).real
    wanted = (frames * level)[..., None, None] * inverse @ known @ inverse
    np.testing.assert_allclose(to_matrices(observed)[:, :2], wanted, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(to_matrices(expected)[:, :2], frames[..., None, None] * inverse, rtol=1e-3, atol=1e-3)
    assert not observed[:, 2].any() and not expected[:, 2].any()


@pytest.mark.parametrize(("size", "channel"), [(2, 0), (3, 2), (6, 3)])
def test_a_completed_covariance_forgets_one_channel_and_nothing_else(rng, size, channel):
    matrices, mixture = covariances(rng, 1, size), covariances(rng, 4, size).mean(axis=1, keepdims=True)
    completed, others = covariance.completed(matrices, channel, mixture), np.delete(np.arange(size), channel)
    np.testing.assert_allclose(completed[..., others[:, None], others], matrices[..., others[:, None], others])
    assert np.linalg.eigvalsh(completed).min() > 0
    gains = np.where(np.arange(size) == channel, 3j, 1)
    rewired = gains[:, None] * matrices * gains.conj()
    np.testing.assert_allclose(covariance.completed(rewired, channel, mixture), completed, atol=1e-9)
    np.testing.assert_allclose(covariance.completed(2 * mixture, channel, mixture), 2 * mixture, atol=1e-9)


def test_one_streamed_frame_is_filtered_like_an_offline_one(rng):
    points, spatial = tiled(complex_normal(rng, BINS, 1, 2)), from_matrices(covariances(rng, 3, 2))
    unit, noise = tiled(np.tile(np.eye(2), (BINS, 1, 1))), tiles.full(0.1, 2)
    classes, rows = recursive.Classes.of(2, 2), np.arange(2)
    whitened, images = tiles.empty(2, 2, 2), tiles.empty(2, 1, 2, 2)
    # Both classes start with half of the power, and nothing is blurred.
    tuning = recursive.Tuning(gaussian(0.0), 2, 0.5, 0.0, 0.0, 1.0, leakage=0.0)
    parameters = recursive.FilterParameters(rows[:1], unit, unit, spatial, noise, vacant=-1)
    step_amplitudes, render = (kernel(step.py_func) for step in (recursive.step_amplitudes, recursive.render))
    step_amplitudes(points, parameters, tuning, classes, rows, whitened)
    render(points, parameters, False, tuning, classes, rows, whitened, rows[:1], images)

    y, matrices = untiled(points)[:, 0], to_matrices(spatial)
    before = np.linalg.norm(y, axis=1, keepdims=True) * np.sqrt([0.5, 0.5])
    precision = np.linalg.inv(np.einsum("fk,fkij->fij", np.column_stack([before**2, np.full(BINS, 0.01)]), matrices))
    solved = np.einsum("fij,fj->fi", precision, y)
    ratio = np.einsum("fi,fkij,fj->fk", solved.conj(), matrices, solved) / np.einsum(
        "fkij,fji->fk", matrices, precision
    )
    after = np.minimum(before * ratio.real[:, :2], 3 * np.linalg.norm(y, axis=1, keepdims=True))
    model = without_tones(spatial, np.column_stack([after, np.full(BINS, 0.1)])[:, None])
    np.testing.assert_allclose(
        images, model.image(0, points, Whitening(unit, unit), model.solve(points.copy())), atol=2e-3
    )


def test_onsets_are_where_the_power_jumps():
    power = tiles.full(1, 1, 60, 1)
    power[:, 30:50] = 1000
    weights = onsets.onset_weights(power)[0, :, 0, 0]
    assert weights[30] == pytest.approx(1 - onsets.RISE * (1 + onsets.FLOOR_MARGIN) / 1000, abs=1e-4)
    assert not weights[:30].any()
    assert not weights[34:].any()


def test_a_class_is_left_out_only_where_it_is_negligible(rng):
    points, spatial = tiled(complex_normal(rng, BINS, 12, 3)), from_matrices(covariances(rng, 3, 3))
    amplitude = rng.uniform(0.5, 2, (BINS, 12, 3))
    amplitude[:, 4:, 0] = 1e-3
    model, without = without_tones(spatial, amplitude), without_tones(tiles.copy(spatial[:, 1:]), amplitude[:, :, 1:])
    np.testing.assert_array_equal(model.sounding(), (np.arange(12)[:, None] < 4) | (np.arange(3) > 0))
    np.testing.assert_allclose(model.solve(points.copy())[:, 4:], without.solve(points)[:, 4:], rtol=1e-5)
    np.testing.assert_allclose(
        tiles.untile(model.shares()), (amplitude**2 / np.sum(amplitude**2, axis=2, keepdims=True))[..., :2], rtol=1e-5
    )


def test_directions_share_out_weighted_points(rng):
    points, weights, odds = complex_normal(rng, BINS, 10, 3), rng.random((BINS, 10, 1)), rng.random((10, 2))
    weights[:, 3], odds[5, 0] = 0, 0
    forms, units = np.linalg.inv(covariances(rng, 2, 3, spread=1)), points / np.linalg.norm(points, axis=2)[..., None]
    density = 1 / np.einsum("fti,fkij,ftj->ftk", units.conj(), forms, units).real
    weighted = angular.Points(tiled(points), tiles.tile(weights))
    shares = weights * odds * density / (1 + np.sum(odds * density, axis=2, keepdims=True))
    expected = np.einsum("ftk,fti,ftj->fkij", shares, units, units.conj())
    np.testing.assert_allclose(to_matrices(angular.scatter(weighted, from_matrices(forms), odds)), expected, atol=1e-4)
    expected = 3 * weights / (1 + np.sum(density**2, axis=2, keepdims=True))
    np.testing.assert_allclose(tiles.untile(angular.unexplained(weighted, from_matrices(forms))), expected, atol=1e-4)


def test_evidence(rng):
    points, weights = complex_normal(rng, BINS, 10, 2), rng.random((BINS, 10, 1))
    points[:, :5, 1] = points[:, :5, 0] * np.exp(-2j * np.pi * np.arange(BINS)[:, None] * 100 * 3e-4)
    directions = Directions.along(np.array([[0, 3e-4], [0, -2e-4]]), np.full((2, 2), 0.5**0.5), 0.2)
    soft = soften_levels(tiled(points))
    np.testing.assert_allclose(untiled(soft), points / np.sqrt(np.abs(points)), atol=1e-4)
    units = untiled(soft) / np.linalg.norm(untiled(soft), axis=2, keepdims=True)
    grid = Grid(12800, 128, 2)
    spatial = to_matrices(directions.covariance(grid))
    distance = np.einsum("fti,fkij,ftj->ftk", units.conj(), np.linalg.inv(spatial), units).real
    density = (distance * np.sqrt(np.linalg.det(spatial).real)[:, None]) ** -1
    found = Onsets(tiled(points), covariance.power(tiled(points)), tiles.tile(weights), grid, 0.01)
    bits = np.sum(tiles.untile(found.points.weights) * np.log2(0.5 + 0.5 * density), axis=0)
    steady = evidence.STEADY_MARGIN * np.maximum(np.sort(bits, axis=0)[2], 0)
    scores = evidence.Evidence.of(found, directions).scores
    np.testing.assert_allclose(scores**2, np.maximum(bits - evidence.CHANCE_BITS - steady, 0), atol=1e-2)
    assert scores[:5, 0].min() > scores[5:].max()
