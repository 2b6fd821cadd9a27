"""Saving what a run has learned, as it goes, so that a power cut loses little."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rtbss.errors import InputError
from rtbss.storage.failures import describe

if TYPE_CHECKING:
    from rtbss.profile import Profile

SAVE_SECONDS = 60.0  # shorter loses less, and wears a memory card more


class ProfileKeeper:
    """Saves `latest()` now and then, and on closing. A profile that knows nobody never replaces a file.

    Only the last save raises. `note` is told of an earlier one that fails.
    """

    def __init__(self, path: Path, latest: "Callable[[], Profile | None]", note: Callable[[str], None]) -> None:
        self._path, self._latest, self._note = path, latest, note
        self._saved: Profile | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="rtbss-profile", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        if (profile := self._latest()) and not profile.sources and self._path.exists():
            self._note(f"Nobody is known at the end, so {self._path} stays as it was.")
        self._save()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _save(self) -> None:
        profile = self._latest()
        if profile and profile is not self._saved and (profile.sources or not self._path.exists()):
            profile.save(self._path)
            self._saved = profile

    def _keep(self) -> None:
        failing = False
        while not self._closing.wait(SAVE_SECONDS):
            try:
                self._save()
                failing = False
            except (InputError, OSError) as error:
                if not failing:
                    self._note(f"The profile could not be saved ({describe(error)}). It is tried again.")
                failing = True
