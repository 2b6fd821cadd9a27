import numpy as np
import pytest
from scipy.signal import fftconvolve

from rtbss.models.mdct.clip import WhitenedClip
from rtbss.models.mdct.convolution import Convolver, Excitation
from rtbss.models.mdct.em import start_sources
from rtbss.models.mdct.mixing import Mixing, atom_energy
from rtbss.models.mdct.nmf import ACROSS_FREQUENCY, ACROSS_TIME, Nmf, local_prior, update_nmf
from rtbss.models.mdct.posterior import Posterior, update_posterior
from rtbss.models.mdct.published import fit_published, update_filters
from rtbss.models.mdct.whitening import band_power, chain, equaliser, spatial_whitener
from rtbss.transforms.mdct import frame_size, imdct, mdct, sine_window
from tests.rooms import room
from tools.synthetic import room_filters, talker


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def test_mdct_is_the_windowed_cosine_sum():
    size, signal = 12, normal(np.random.default_rng(0), 1, 24)
    phases = np.outer(np.arange(size) + 0.5, np.arange(2 * size) + 0.5 + size / 2) * np.pi / size
    expected = np.sqrt(2 / size) * np.cos(phases) @ (sine_window(size) * signal[0])
    np.testing.assert_allclose(mdct(signal, size)[0, 0], expected, atol=1e-5)


@pytest.mark.parametrize("rate", [8000, 11025, 44100, 192000])
def test_mdct_is_orthogonal_and_reconstructs(rate):
    rng, size = np.random.default_rng(rate), frame_size(16, rate)
    assert 0.014 < size / rate <= 0.016
    coefficients, signals = normal(rng, 2, 5, size), normal(rng, 2, 6 * size)
    np.testing.assert_allclose(mdct(imdct(coefficients), size)[:, :-1], coefficients[:, :-1], atol=1e-5)
    np.testing.assert_allclose(imdct(mdct(signals, size))[:, size:], signals[:, size:], atol=1e-5)


@pytest.mark.parametrize(("taps", "samples", "start"), [(1, 5, 0), (40, 3000, 17), (700, 300, 250), (300, 9000, 900)])
def test_convolver_convolves(taps, samples, start):
    rng = np.random.default_rng(taps)
    filters, signals = normal(rng, 3, 2, taps), normal(rng, 3, samples)
    expected = fftconvolve(signals[:, None], filters, axes=2)[..., start:samples]
    convolver = Convolver.of(filters, samples - start)
    np.testing.assert_allclose(convolver.apply_each(signals, start), expected, atol=1e-4)
    np.testing.assert_allclose(convolver.apply(signals, start), expected.sum(axis=0), atol=1e-4)
    source, outputs = Excitation(signals[0], taps, start), normal(rng, 2, samples - start)
    np.testing.assert_allclose(source.apply(filters[0]), expected[0], atol=1e-4)
    assert np.vdot(source.adjoint(outputs), filters[0]) == pytest.approx(np.vdot(outputs, expected[0]), rel=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_operator_and_adjoint_agree(seed):
    rng = np.random.default_rng(seed)
    sources, channels, taps, half, frames = rng.integers(1, [5, 5, 600, 60, 50])
    start = rng.integers(2 * half * frames)
    heard = 2 * half * frames - start
    mixing = Mixing.of(normal(rng, sources, channels, taps), 2 * half, start, heard)
    coefficients, microphones = normal(rng, sources, frames, 2 * half), normal(rng, channels, heard)
    forward = mixing.apply(coefficients)
    difference = np.vdot(forward, microphones) - np.vdot(coefficients, mixing.adjoint(microphones))
    assert abs(difference) < 1e-6 * np.linalg.norm(forward) * np.linalg.norm(microphones)


def test_atom_energy_is_close_to_the_direct_sum():
    size, response = 64, normal(np.random.default_rng(0), 300) * np.exp(-np.arange(300) / 60)
    atoms = imdct(np.pad(np.eye(size, dtype=np.float32)[:, None], ((0, 0), (0, 1), (0, 0))))
    direct = np.sum(fftconvolve(atoms, response[None], axes=1) ** 2, axis=1)
    np.testing.assert_allclose(atom_energy(response, size)[2:-2], direct[2:-2], rtol=0.05)


def test_posterior_mean_matches_a_dense_solve():
    rng, shape = np.random.default_rng(0), (3, 5, 8)
    filters, mixture = normal(rng, 3, 2, 6), normal(rng, 2, 32)
    prior, noise = rng.uniform(0.1, 2, shape).astype(np.float32), np.array([0.5, 2.0])
    atoms = imdct(np.eye(40, dtype=np.float32).reshape(40, 5, 8))
    heard = fftconvolve(atoms[None, :, None], filters[:, None], axes=3)[..., 8:40]
    matrix = heard.reshape(120, 64).astype(np.float64)
    weighted = matrix / noise.repeat(32)
    expected = np.linalg.solve(weighted @ matrix.T + np.diag(1 / prior.ravel()), weighted @ mixture.ravel())

    posterior = Posterior(np.zeros_like(prior), prior, mixture)
    for _ in range(80):  # steps this short would not get there, if each round forgot the last one's direction
        posterior = update_posterior(posterior, Mixing.of(filters, 8, 8, 32), prior, noise, 1)
    np.testing.assert_allclose(posterior.mean.ravel(), expected, atol=1e-4)
    np.testing.assert_allclose(posterior.residual.ravel(), mixture.ravel() - expected @ matrix, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_free_energy_never_falls_with_the_published_prior(seed):
    rng = np.random.default_rng(seed)
    filters = room_filters(rng, 3, 2, 8000, t60=0.02).mT.astype(np.float32)
    dry = np.stack([talker(rng, 0.8, 8000, pitch) for pitch in (110, 150, 200)]).astype(np.float32)
    mixture = Convolver.of(filters, 6400).apply(dry, 256)
    prior = np.full((3, 50, 128), mixture.var() / 3, np.float32)
    wrong = filters + 0.02 * normal(rng, *filters.shape)
    model, energies = fit_published(start_sources(mixture, prior, rng), wrong, mixture.var(axis=1), 20, 4, 0)
    assert np.diff(energies).min() > 0
    assert model.noise.max() < 0.1 * mixture.var()
    np.testing.assert_allclose(model.images.sum(axis=0) + model.sources.posterior.residual, mixture, atol=1e-4)


@pytest.mark.parametrize("doubt", [0, 0.25])
def test_toeplitz_step_finds_the_filters_and_shrinks_them_by_the_doubt(doubt):
    rng = np.random.default_rng(0)
    true, mean = normal(rng, 2, 2, 20), normal(rng, 2, 400, 32)
    posterior = Posterior(mean, np.full_like(mean, doubt), Mixing.of(true, 32, 32, 12768).apply(mean))
    filters = np.zeros_like(true)
    for _ in range(6):
        filters, posterior = update_filters(filters, posterior)
    np.testing.assert_allclose(filters, true / (1 + doubt), atol=0.05 if doubt else 1e-3)


def test_spectra_recover_a_low_rank_power():
    rng = np.random.default_rng(0)
    power = rng.random((2, 60, 3), np.float32) ** 3 @ rng.random((2, 3, 40), np.float32) ** 3
    nmf = Nmf.start(power, rng)
    for _ in range(200):
        nmf = update_nmf(nmf, power)
    assert np.abs(np.log(nmf.variance / power)).mean() < 0.05


def test_local_prior_is_the_plain_formula():
    rng = np.random.default_rng(0)
    power = rng.random((2, 7, 20), np.float32)
    nmf = Nmf.start(power, rng)
    weights = np.outer(*([side, 1 - 2 * side, side] for side in (ACROSS_TIME, ACROSS_FREQUENCY)))
    local = fftconvolve(np.pad(power, ((0, 0), (1, 1), (1, 1)), "edge"), weights[None], "valid", axes=(1, 2))
    np.testing.assert_allclose(local_prior(nmf, power), np.sqrt(nmf.variance * local), rtol=1e-4)


def test_whitening_is_undone():
    scene = room(0, seconds=2, rate=8000)
    clip = WhitenedClip.of(scene.mixture.T, scene.filters.mT, 8000)
    [restored] = clip.unwhiten([clip.mixture])
    assert np.linalg.norm(restored - scene.mixture.T) < 0.003 * np.linalg.norm(scene.mixture)


def test_whiteners_decorrelate_the_channels_and_level_the_spectrum():
    rng = np.random.default_rng(0)
    filters = room_filters(rng, 3, 2, 8000, t60=0.05).mT.astype(np.float32)
    filters[:, 1] += filters[:, 0]
    whitened = Convolver.of(chain(filters, spatial_whitener(filters, 8000)), 16000).apply(normal(rng, 3, 16000))
    assert abs(np.corrcoef(whitened)[0, 1]) < 0.4

    coloured = fftconvolve(whitened, 0.95 ** np.arange(200)[None], axes=1).astype(np.float32)
    before = band_power(coloured, 8000)
    after = band_power(fftconvolve(coloured, equaliser(before)[None], axes=1).astype(np.float32), 8000)
    assert np.log(after).std() < 0.35 * np.log(before).std()
    assert after.mean() == pytest.approx(1, rel=0.2)
