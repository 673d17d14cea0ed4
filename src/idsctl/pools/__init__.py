"""The two kinds of `Pool`: this machine's processes, and a Dask cluster."""
