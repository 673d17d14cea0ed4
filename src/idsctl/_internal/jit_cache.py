"""numba's disk cache, adapted to a command that starts often and may be installed read-only.

This builds on numba's internals. Where they do not fit, it fails on import or in `attach_cache`.
"""

import sys
from contextlib import suppress
from inspect import signature
from pathlib import Path
from typing import Any

from numba.core import caching
from numba.core.runtime.nrt import rtsys

from idsctl._internal.cache_directory import INSTALLED_CACHE, warn_of_no_cache, writable_cache
from idsctl._internal.process import source_digest

# Later, a call that does not fit would pass for a damaged cache.
signature(caching.FunctionCache._load_overload).bind("self", "sig", "target_context")
signature(caching.FunctionCache._save_overload).bind("self", "sig", "data")
signature(rtsys.initialize).bind("target_context")


class _Unchecked(caching.InTreeCacheLocator):
    """numba needs a locator, but the directory is chosen only when a kernel is first called."""

    def ensure_cache_path(self) -> None:
        pass


class _Locating(caching.CompileResultCacheImpl):
    _locator_classes = (_Unchecked,)  # type: ignore[assignment]


class KernelCache(caching.FunctionCache):
    """The disk cache of one kernel. If it fails, that costs the time to compile and no more."""

    _impl_class = _Locating

    def __init__(self, function: Any) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._stem = f"{function.__module__}.{function.__qualname__}.{sys.implementation.cache_tag}"
        self._use(INSTALLED_CACHE)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the compiled code from the first cache that has it, or None."""
        # numba would first import its compiler, and scipy. Cached code needs the runtime only.
        rtsys.initialize(target_context)
        for directory in filter(None, dict.fromkeys([writable_cache(), INSTALLED_CACHE])):
            self._use(directory)
            try:
                if loaded := self._load_overload(sig, target_context):
                    return loaded
            except Exception:  # A damaged pickle may raise anything.
                with suppress(OSError):
                    self.flush()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        """Save compiled code, or warn that it cannot be saved."""
        if directory := writable_cache():
            self._use(directory)
            with suppress(Exception):
                self._save_overload(sig, data)
                return
        warn_of_no_cache()

    def _use(self, directory: Path) -> None:
        del self._cache_file  # Unlike setting it, this fails if numba no longer has it.
        self._cache_file = caching.IndexDataCacheFile(str(directory), self._stem, source_digest())


def attach_cache(dispatcher: Any) -> Any:
    """Give a compiled function a `KernelCache` in the place of numba's own."""
    del dispatcher._cache  # As in `_use`.
    dispatcher._cache = KernelCache(dispatcher.py_func)
    return dispatcher
