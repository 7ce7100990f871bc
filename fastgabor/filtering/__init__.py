"""Gabor banks, and the two engines that convolve images with them."""
