"""The local Gaussian model, and its multichannel Wiener filter."""
