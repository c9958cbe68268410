"""Running tasks, such as model fits, on threads, worker processes or a Dask cluster."""
