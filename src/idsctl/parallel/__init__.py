"""Spreading work over threads, processes and a cluster.

- `threads`: threads that keep the order of their work (`ordered_map`, `OrderedExecutor`).
- `pool`: the protocol of other processes, and the files in which they leave rows (`Pool`).
- `processes`: a pool of processes on this machine (`Processes`).
- `dask_cluster`: a Dask cluster as a pool (`Cluster`).
- `dask_worker`: what a Dask worker runs.
"""
