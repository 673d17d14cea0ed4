"""Helpers that know nothing of flows or models.

- `arrays`: small functions on numpy and Arrow arrays (`factorize`, `run_starts`).
- `jit`: how loops are compiled with numba (`kernel`, `inline`).
- `jit_cache`: numba's disk cache, adapted to a command that starts often (`KernelCache`).
- `cache_directory`: where compiled code is kept (`writable_cache`).
- `process`: the libraries' settings and the memory of a whole process (`configure_libraries`).
"""
