"""What runs on a Dask cluster, apart from the compiler."""
