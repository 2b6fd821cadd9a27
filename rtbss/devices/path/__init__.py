"""From the callback's inputs to its outputs: `direct` inside the callback, or `buffered` in Python beside it."""
