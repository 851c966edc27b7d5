"""Runs host programs on a Dask cluster, with large arrays split by rows."""
