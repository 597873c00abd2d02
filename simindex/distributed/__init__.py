"""Execution of `add`, `reindex` and `dupes` on a Dask cluster."""
