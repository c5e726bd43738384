"""Sampling from a Dask array. Only `sample` with such an array imports the modules here, and Dask with them."""
