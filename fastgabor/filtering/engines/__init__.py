"""The three ways to filter: direct, separable and FFT."""
