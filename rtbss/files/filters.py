"""Room responses from files, for ``method="mdct"``."""

from rtbss.storage.filters import read_filters

__all__ = ["read_filters"]
