"""From many files to a feature store, on threads, worker processes or Dask.

Start at `stream`, which turns files into rows, and `job`, which writes those to a store.

An *item* is one image to describe: a path, an entry of a shard, or either with its eyes or its
label image. A *batch* is the items whose rows are written together.
"""
