"""The E-step that both bin-wise mixtures share: which class made each point?"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import TINY
from rtbss.kernels.jit import inline, kernel
from rtbss.kernels.lanes import View, exp2, if_greater, lanes, log2, maximum, scratch, spread
from rtbss.models import covariance

LOADING = 1e-3  # of a known covariance
WEIGHT_PRIOR = 1e-3  # α₀ of the Dirichlet prior; so small that an unused class dies out
_LEAST_SHARE = -40.0  # in bits; keeps products of responsibilities clear of slow subnormal floats


class Classes(NamedTuple):
    """Each class's log2 density of a unit vector x: ``offset - slope * log2(xᴴ form x)`` if `angular`, and
    ``offset - slope * xᴴ form x`` if not."""

    form: np.ndarray
    offset: np.ndarray
    slope: float
    angular: bool

    @classmethod
    def of(cls, covariances: np.ndarray) -> "Classes":
        """Angular Gaussians with these."""
        inverse, log_determinant = covariance.invert(covariance.normalised(covariances, LOADING))
        return cls(inverse, -log_determinant, covariances.shape[2], angular=True)

    def tempered(self, power: float) -> "Classes":
        """The densities to this power."""
        return Classes(self.form, tiles.copy(power * self.offset), power * self.slope, self.angular)


class Expectations(NamedTuple):
    """Responsibilities ξ ``(bands, frames, classes, WIDTH)``, and their sums over the frames.

    Attributes:
        counts: N, ``(bands, classes, WIDTH)``.
        scatter: ``Σ ξ x xᴴ``; for angular classes, each point is divided by its ``xᴴ form x``.
        log_evidence: ``(bands, WIDTH)``, the natural log of the points' normalisers.
    """

    responsibility: np.ndarray
    counts: np.ndarray
    scatter: np.ndarray
    log_evidence: np.ndarray


class _Weighting(NamedTuple):
    prior: np.ndarray
    prior_floor: float
    cue: np.ndarray


def e_step(
    spectra: np.ndarray,
    classes: Classes,
    *,
    prior: np.ndarray | None = None,
    cue: np.ndarray | None = None,
    prior_floor: float = 0.0,
    scatter: bool = True,
) -> Expectations:
    """Share out every point in proportion to ``density * (prior + prior_floor) * cue``.

    `prior` and `cue` are shaped like the responsibilities. Each may have length one along bands or frames.
    """
    bands, frames, size = spectra.shape[:3]
    count = classes.form.shape[1]
    prior, cue = (tiles.full(1, 1, 1, count) if given is None else given for given in (prior, cue))
    found = Expectations(
        tiles.empty(bands, frames, count),
        tiles.full(0, bands, count),
        tiles.full(0, bands, count * scatter, size, size),
        tiles.empty(bands),
    )
    weighting = _Weighting(prior, float(prior_floor), cue)
    share_rows(bands, _e_step, spectra, classes._replace(slope=float(classes.slope)), weighting, found)
    return found._replace(log_evidence=found.log_evidence * np.log(2))


def responsibilities(spectra: np.ndarray, classes: Classes, prior: np.ndarray | None = None) -> np.ndarray:
    """Of an `e_step` that no M-step follows."""
    return e_step(spectra, classes, prior=prior, scatter=False).responsibility


def expected_log_weights(counts: np.ndarray) -> np.ndarray:
    """``E[ln γ]`` under the Dirichlet posterior that `counts` give."""
    concentration = WEIGHT_PRIOR + counts.astype(np.float64)
    return digamma(concentration) - digamma(concentration.sum(axis=1, keepdims=True))


def weight_divergence(counts: np.ndarray) -> np.ndarray:
    """That posterior's KL divergence from the prior, ``(bands, WIDTH)``."""
    concentration, classes = WEIGHT_PRIOR + counts.astype(np.float64), counts.shape[1]
    per_class = gammaln(WEIGHT_PRIOR) - gammaln(concentration) + counts * expected_log_weights(counts)
    return gammaln(concentration.sum(axis=1)) - gammaln(classes * WEIGHT_PRIOR) + per_class.sum(axis=1)


@inline
def _at(values: View, band: int, frame: int) -> View:
    return values[min(band, values.shape[0] - 1), min(frame, values.shape[1] - 1)]


@kernel
def _e_step(start: int, stop: int, spectra_: np.ndarray, model: Classes, given: _Weighting, out: Expectations) -> None:
    spectra, form, offset = lanes(spectra_), lanes(model.form), lanes(model.offset)
    slope, angular, floor = model.slope, model.angular, given.prior_floor
    prior, cue = lanes(given.prior), lanes(given.cue)
    responsibility, counts = lanes(out.responsibility), lanes(out.counts)
    scatter, evidence = lanes(out.scatter), lanes(out.log_evidence)
    size, classes = spectra.shape[2], form.shape[1]
    point, distance, share = scratch((size, size)), scratch(classes), scratch(classes)
    for band in range(start, stop):
        log_evidence = spread(0)
        for frame in range(spectra.shape[1]):
            hermitian.outer(spectra[band, frame], point)
            power = hermitian.trace(point)
            to_unit, best, normaliser = 1 / (power + TINY), spread(-1e30), spread(1e-30)
            for k in range(classes):
                distance[k] = maximum(hermitian.inner(form[band, k], point) * to_unit, 1e-6)
                share[k] = offset[band, k] - slope * (log2(distance[k]) if angular else distance[k])
                best = maximum(best, share[k])
            point_prior, point_cue = _at(prior, band, frame), _at(cue, band, frame)
            for k in range(classes):
                share[k] = exp2(maximum(share[k] - best, _LEAST_SHARE)) * (point_prior[k] + floor) * point_cue[k]
                normaliser += share[k]
            weight = if_greater(power, 100 * TINY, 1, 0)  # silence says nothing
            log_evidence += weight * (best + log2(normaliser))
            normaliser = 1 / normaliser
            for k in range(classes):
                part = responsibility[band, frame, k] = share[k] * normaliser
                counts[band, k] += part * weight
                if scatter.shape[1]:
                    part *= weight * to_unit
                    hermitian.add(part / distance[k] if angular else part, point, scatter[band, k])
        evidence[band] = log_evidence
