"""From many files to a feature store, on threads, worker processes or Dask.

An *item* is one image to describe: a path, an entry of a shard, or either with its eyes or its
label image. A *batch* is the items whose rows are written together, and a *share* is the part of
a batch that one worker process decodes.

Read these in turn:

- `extraction` says how pixels become features, and `rows` turns any items into rows with that.
- `runners` maps a function over batches, in order, on threads. `process_runner` and `dask_runner`
  do the same on worker processes and on a cluster.
- `job` writes those rows to one of the `stores`, and keeps a `journal` so that it can resume.
- `extract_batches` and `feature_store` hold the public functions.
"""
