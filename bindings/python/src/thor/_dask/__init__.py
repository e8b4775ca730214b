"""Jitted functions on Dask arrays. `tasks` and `workers` run on the workers, and the rest where the call is made."""
