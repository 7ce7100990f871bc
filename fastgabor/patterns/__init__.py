"""Local pattern codes and their histograms."""
