"""Gabor banks, and the three engines that convolve images with them."""
