"""The experiment of Leglaive, Badeau and Richard (2017): SDR against reverberation, from an oracle start.

python -m tools.mdct_experiment SPEECH --plot docs/mdct_experiment.png
"""

import argparse
from pathlib import Path

import matplotlib.figure
import numpy as np
import pyroomacoustics

import rtbss
from rtbss.models.mdct.clip import WhitenedClip
from rtbss.models.mdct.em import SourceModel
from rtbss.models.mdct.posterior import Posterior
from rtbss.models.mdct.published import fit_published
from rtbss.scoring import image_sdr
from rtbss.transforms.mdct import mdct
from tools.make_scenes import read_resampled, spread_out
from tools.narrowband import convolve, fit_nmf, separate_narrowband

RATE = 16000
SIZE = 1024  # the slides' 128 ms window, for both transforms
T60_MS = (32, 64, 128, 256, 512)
COUNTS = (3, 4, 5)
STEPS = 15  # of conjugate gradients, which bring the E-step near the exact one that the baseline has
FIRST_NOISE = 0.02  # of the mixture's power, for both methods
METHODS = (
    "Narrowband STFT, oracle start",
    "MDCT as published, oracle start",
    "leglaive2017, filters only",
    "mdct, filters only",
)


def simulate_filters(rng: np.random.Generator, count: int, t60: float) -> np.ndarray:
    """Responses ``(sources, 2, taps)``, as long as `t60`, to microphones 50 cm apart."""
    size, centre = np.array([4.5, 3.5, 2.5]), np.array([2.2, 1.5, 1.4])
    surface = 2 * size @ np.roll(size, 1)
    absorption = 1 - np.exp(-0.161 * size.prod() / (surface * t60))  # Eyring's law holds in dry rooms too
    room = pyroomacoustics.ShoeBox(
        size, fs=RATE, materials=pyroomacoustics.Material(absorption), max_order=round(5 + 100 * t60)
    )
    room.add_microphone_array((centre + np.outer([-0.25, 0.25], [1, 0, 0])).T)
    for angle in np.radians(20 + spread_out(rng, count, 140, 20)):
        room.add_source(centre + 1.2 * np.array([np.cos(angle), np.sin(angle), 0]))
    room.compute_rir()
    taps = round(t60 * RATE)
    return np.array([[np.pad(row[j], (0, taps))[:taps] for row in room.rir] for j in range(count)], np.float32)


def separate_from_oracle(mixture: np.ndarray, dry: np.ndarray, filters: np.ndarray, rounds: int) -> np.ndarray:
    """Images from the updates of ``"leglaive2017"``, started from an NMF of the true sources."""
    padded = np.pad(dry, ((0, 0), (SIZE, SIZE)))
    # The MDCT of the reversed signal is the MDST. With it, the power is as free of phase as the baseline's.
    power = (mdct(padded, SIZE)[:, :-1] ** 2 + mdct(padded[:, ::-1], SIZE)[:, -2::-1] ** 2) / 2
    nmf = fit_nmf(power, np.random.default_rng(0))
    clip, prior = WhitenedClip.of(mixture, filters, RATE), nmf.variance
    sources = SourceModel(Posterior(np.zeros_like(prior), prior, clip.mixture), prior, nmf)
    model, _ = fit_published(sources, clip.filters, FIRST_NOISE * clip.mixture.var(axis=1), rounds, STEPS, 0)
    return np.stack(list(clip.unwhiten(model.images)))


def score_mixture(rng: np.random.Generator, count: int, t60: float, options: argparse.Namespace) -> list[float]:
    """Each method's mean SDR on one new mixture."""
    voices = sorted(path for path in options.speech.rglob("*") if path.suffix in {".flac", ".wav"})
    samples = round(options.seconds * RATE / SIZE) * SIZE
    chosen = rng.choice(len(voices), count, replace=False)
    dry = np.array([np.resize(read_resampled(voices[k], RATE)[:, 0], samples) for k in chosen], np.float32)
    dry /= dry.std(axis=1, keepdims=True)
    filters = simulate_filters(rng, count, t60)
    images = convolve(dry, filters)
    mixture = images.sum(axis=0)
    results = (
        separate_narrowband(mixture, dry, filters, SIZE, options.rounds, FIRST_NOISE),
        separate_from_oracle(mixture, dry, filters, options.rounds),
        *(
            rtbss.separate(mixture.T, RATE, method=name, filters=filters.mT).stems.mT
            for name in ("leglaive2017", "mdct")
        ),
    )
    return [image_sdr(images, stems).mean() for stems in results]


def plot(scores: np.ndarray, path: Path) -> None:
    figure = matplotlib.figure.Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for method, line, marker in zip(METHODS, scores.T, "sov^", strict=True):
        axes.plot([str(t60) for t60 in T60_MS], line, marker=marker, label=method)
    axes.set(xlabel="Reverberation time T60 (ms)", ylabel="Mean image SDR (dB)", ylim=(0, None))
    axes.set_title("Two microphones, three to five talkers")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a folder with one file per talker")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--seconds", type=float, default=12)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--mixtures", type=int, default=1, help="for each T60 and number of talkers")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("T60 (ms) |", " | ".join(METHODS), "| Published method's lead")
    scores = []
    for t60 in T60_MS:
        # The same talkers stand in the same places at every T60.
        rng = np.random.default_rng(options.seed)
        mixtures = [score_mixture(rng, count, t60 / 1000, options) for count in COUNTS * options.mixtures]
        scores.append(mean := np.mean(mixtures, axis=0))
        print(t60, *(f"{value:.1f}" for value in (*mean, mean[1] - mean[0])), sep=" | ", flush=True)
    if options.plot:
        plot(np.array(scores), options.plot)


if __name__ == "__main__":
    main()
