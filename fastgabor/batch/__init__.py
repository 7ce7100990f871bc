"""From many files to a feature store, on threads or Dask."""
