"""Threads, compilation, errors and safe file output: what every layer stands on."""
