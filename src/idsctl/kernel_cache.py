"""numba's disk cache, adapted to a command that starts often and may be installed read-only."""

from contextlib import suppress
from typing import Any

from numba.core import caching
from numba.core.runtime.nrt import rtsys

from idsctl.process import source_stamp


class _WholePackage:
    def get_source_stamp(self) -> bytes:
        """numba watches a kernel's own file only, but its steps and constants come from others."""
        return source_stamp()


class _Chosen(_WholePackage, caching.UserProvidedCacheLocator):
    """NUMBA_CACHE_DIR."""


class _BesideSource(_WholePackage, caching.InTreeCacheLocator):
    """`__pycache__`, if it can be written."""


class _AtHome(_WholePackage, caching.UserWideCacheLocator):
    """The user's cache directory."""


class _ReadOnly(_BesideSource):
    """With nowhere to write, whatever the installer left in `__pycache__`."""

    def ensure_cache_path(self) -> None:
        pass


class _Locating(caching.CompileResultCacheImpl):
    _locator_classes = (_Chosen, _BesideSource, _AtHome, _ReadOnly)  # type: ignore[assignment]


class KernelCache(caching.FunctionCache):
    """A cache that fails costs the time to compile, and never the run."""

    _impl_class = _Locating

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import its compiler, and scipy. Cached code needs the runtime only.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # A damaged pickle may raise anything.
            with suppress(OSError):
                self.flush()

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            self._save_overload(sig, data)
