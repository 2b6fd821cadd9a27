"""One file for each value of ``method=``."""
