"""Table 1 and Figure 1 of Taghia, Mohammadiha and Leijon (2012), on the SiSEC 2008 recordings with 1 m spacing.

python -m tools.paper_experiment SCENES --plot docs/bound.png
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import rtbss
from rtbss.kernels import tiles
from rtbss.kernels.cores import core_count, use_cores
from rtbss.kernels.eigen import compose, eigen
from rtbss.methods import mask
from rtbss.methods.taghia2012 import CLASSES
from rtbss.models import covariance
from rtbss.models.mixture.alignment import align
from rtbss.models.mixture.e_step import Classes, e_step
from rtbss.models.mixture.variational import Iteration, random_start, variational_em
from rtbss.models.mixture.watson import WatsonMixture
from rtbss.models.whitening import Whitening
from rtbss.scoring import image_sdr
from tools.scene_folders import Scene, find_scenes, read_scene

SECONDS, EM_ITERATIONS, PLOTTED_ITERATIONS = 9, 40, 300
PUBLISHED = {  # variational mean and best, EM mean and best
    "female3_130ms_1m": (6.2, 7.7, 6.8, 8.6),
    "female3_250ms_1m": (5.7, 6.7, 6.4, 7.3),
    "male3_130ms_1m": (5.2, 6.4, 5.7, 6.7),
    "male3_250ms_1m": (5.6, 6.0, 5.8, 6.1),
}


class Experiment:
    def __init__(self, scene: Scene) -> None:
        self.images, self.stft = scene.images[:, : SECONDS * scene.sample_rate], mask.stft(scene.sample_rate)
        self.mix = scene.mix[: self.images.shape[1]]
        self.spectra = self.stft.analyse(self.mix)
        unit_level = self.spectra / scene.mix.std()
        self.whitened = Whitening.fit(unit_level, len(self.images)).apply(unit_level)

    def variational_fit(self, rng: np.random.Generator) -> Iterator[Iteration]:
        return variational_em(WatsonMixture, self.whitened, random_start(self.whitened, CLASSES, rng))

    def variational(self, seed: int) -> tuple[float, int]:
        """The SDR and the count of the package's method."""
        stems = rtbss.separate(self.mix, self.stft.sample_rate, method="taghia2012", seed=seed).stems
        return image_sdr(self.images, stems).mean(), len(stems)

    def em(self, rng: np.random.Generator) -> float:
        """The baseline: the same lines with point estimates, and the count given."""
        size = self.whitened.shape[2]
        scatter = covariance.scatter(self.whitened, random_start(self.whitened, len(self.images), rng))
        for _ in range(EM_ITERATIONS):
            values, axes = eigen(scatter)
            counts = values.sum(axis=2) + 1e-3
            precision = (size - 1) * counts / (counts - values[:, :, 0])
            form = compose(precision[:, :, None] * (np.arange(size) > 0)[:, None], axes)
            offset = tiles.copy(np.log2(counts) + (size - 1) * np.log2(precision))
            found = e_step(self.whitened, Classes(form, offset, 1 / np.log(2), angular=False))
            scatter = found.scatter
        return self._score(found.responsibility, rng)

    def _score(self, responsibility: np.ndarray, rng: np.random.Generator) -> float:
        winner = align(responsibility, self.stft.grid, rng).argmax(axis=2)[:, :, None, None]
        masked = (self.spectra * (winner == source) for source in range(len(self.images)))
        return image_sdr(
            self.images, np.stack([self.stft.synthesise(one, self.images.shape[1]) for one in masked])
        ).mean()


def plot_bound(experiment: Experiment, path: Path) -> None:
    """In the bin between 1 and 2 kHz that loses most classes."""
    steps = islice(experiment.variational_fit(np.random.default_rng(0)), PLOTTED_ITERATIONS)
    bounds, counts = zip(*((tiles.untile(step.bound), tiles.untile(step.counts)) for step in steps), strict=True)
    alive, first = np.count_nonzero(np.array(counts) > 0.5, axis=2), round(1000 / experiment.stft.grid.bin_hz)
    chosen = first + np.argmin(alive[-1, first : 2 * first])
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes, bound = figure.subplots(), np.array(bounds)[:, chosen]
    axes.plot(bound)
    for iteration in np.flatnonzero(np.diff(alive[:, chosen])) + 1:
        axes.axvline(iteration, color="0.8", zorder=0)
        axes.annotate(f" {alive[iteration, chosen]}", (iteration, 0.04), xycoords=("data", "axes fraction"))
    axes.set(xlabel="iteration (marked: classes left of 7)", ylabel="lower bound (nats)")
    axes.set(title=f"The bin at {chosen * experiment.stft.grid.bin_hz:.0f} Hz", ylim=(bound[2] - 5, bound[-1] + 3))
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--starts", type=int, default=20)
    parser.add_argument("--plot", type=Path, help="write the first scene's bound here")
    options = parser.parse_args()
    print("| Scene | Variational: mean | best | EM: mean | best | Right counts |\n|---|---|---|---|---|---|")
    for number, path in enumerate(find_scenes(options.folder)):
        experiment = Experiment(read_scene(path))
        if options.plot and not number:
            plot_bound(experiment, options.plot)
        with use_cores(core_count(None)):
            runs = [
                (*experiment.variational(seed), experiment.em(np.random.default_rng(seed)))
                for seed in range(options.starts)
            ]
        variational, counts, em = np.transpose(runs)
        ours = variational.mean(), variational.max(), em.mean(), em.max()
        cells = (f"{our:.1f} ({their})" for our, their in zip(ours, PUBLISHED.get(path.name, "----"), strict=True))
        print(
            f"| `{path.name}` |",
            *(f"{cell} |" for cell in cells),
            f"{np.sum(counts == len(experiment.images))} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
