"""Compiled code's foundations: the only place that touches numba's internals."""
