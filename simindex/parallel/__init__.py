"""Parallel processing on one machine: batching, prefetching and a process pool."""
