"""Other separators, each told the number of sources, as ``(audio, sample_rate, sources) -> stems``."""

from collections.abc import Callable

import numpy as np
import pyroomacoustics
from scipy.signal import ShortTimeFFT, get_window
from ssspy.bss.cacgmm import CACGMM

WINDOW_SECONDS = 0.128


def _through_stft(audio: np.ndarray, sample_rate: int, separate: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`separate` takes ``(channels, bins, frames)`` and gives ``(sources, channels, bins, frames)``."""
    size = 2 ** round(np.log2(WINDOW_SECONDS * sample_rate))
    stft = ShortTimeFFT(get_window("hann", size), size // 4, sample_rate)
    return stft.istft(separate(stft.stft(audio.T.astype(np.float64))), k1=len(audio)).swapaxes(1, 2)


def fastmnmf2(audio: np.ndarray, sample_rate: int, sources: int) -> np.ndarray:
    """pyroomacoustics, 100 iterations."""

    def separate(spectra: np.ndarray) -> np.ndarray:
        np.random.seed(0)  # noqa: NPY002 - it has no other way to be seeded
        images = pyroomacoustics.bss.fastmnmf2(spectra.T, n_src=sources, n_iter=100, mic_index="all")
        return images.transpose(3, 0, 2, 1)

    return _through_stft(audio, sample_rate, separate)


def auxiva(audio: np.ndarray, sample_rate: int, sources: int) -> np.ndarray | None:
    """pyroomacoustics, 50 iterations, projected back to every microphone. None with too few microphones."""

    def separate(spectra: np.ndarray) -> np.ndarray:
        dry = pyroomacoustics.bss.auxiva(spectra.T, n_src=sources, n_iter=50, proj_back=False)
        gains = np.stack([pyroomacoustics.bss.projection_back(dry, channel.T).conj() for channel in spectra])
        return np.einsum("tfk,dfk->kdft", dry, gains)

    return _through_stft(audio, sample_rate, separate) if sources <= audio.shape[1] else None


def cacgmm(audio: np.ndarray, sample_rate: int, sources: int) -> np.ndarray:
    """ssspy, 50 iterations, with its own alignment and soft masks."""

    def separate(spectra: np.ndarray) -> np.ndarray:
        model = CACGMM(n_sources=sources, record_loss=False, rng=np.random.default_rng(0))
        model(spectra, n_iter=50)
        return model.posterior[:, None] * spectra

    return _through_stft(audio, sample_rate, separate)


PEERS = {"FastMNMF2": fastmnmf2, "AuxIVA": auxiva, "cACGMM": cacgmm}
