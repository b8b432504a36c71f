"""The one way in which a function becomes machine code, and the array types that it works on."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.types.misc import unliteral
from numba.extending import register_jitable, typeof_impl
from numpy.typing import NDArray

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]


# Everything in "fast math" but the promise that no value is NaN or infinite.
_REORDERING = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": _REORDERING,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

# Numba watches only a kernel's own file, so after an update it would keep old code from the files that it calls.
# The cache is therefore named after all the source, but for the folders that no kernel reaches.
_PACKAGE, _BEYOND_KERNELS = Path(__file__).parents[1], ("cli", "datasets", "evaluation", "studies")
_SOURCE_FILES = (path for path in _PACKAGE.rglob("*.py") if path.parts[len(_PACKAGE.parts)] not in _BEYOND_KERNELS)
_SOURCE_DIGEST = zlib.crc32(b"".join(map(Path.read_bytes, sorted(_SOURCE_FILES, key=str))))


class _ForgivingCache(FunctionCache):
    """A cache is only a shortcut: one that is damaged, or cannot be written, costs a compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            if compiled := super().load_overload(signature, context):
                return compiled
        except Exception:  # Unpickling a damaged file raises nearly anything.
            with suppress(OSError):
                self.flush()
        _announce_compiling()
        return None

    def has_code_for(self, processor: Any) -> bool:
        with suppress(Exception):
            return any(key[1] == processor for key in self._cache_file._load_index())
        return False

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


@cache
def _announce_compiling() -> None:
    logging.getLogger("facefit").info("compiling for this CPU, which takes some seconds and is done once")


def will_be_cached(function: Any) -> bool:
    """Whether a kernel is still to be compiled, and other processes will then find its code."""
    on_disk = function._cache
    if function.signatures or not isinstance(on_disk, _ForgivingCache):
        return False
    return not on_disk.has_code_for(function.targetctx.codegen().magic_tuple())


def _ignoring_literals(dispatcher: Any) -> Any:
    """Numba would compile a function anew for each constant that a caller passes."""
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, named: template_for(tuple(map(unliteral, types)), named)
    return dispatcher


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    function.__qualname__ += f"_{_SOURCE_DIGEST:08x}"  # The name of its cache.
    compiled = _ignoring_literals(numba.njit(**_OPTIONS, **options)(function))
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache is writable.
        compiled._cache = _ForgivingCache(function)
    return cast(Function, compiled)


def thin_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel around large ones, which other kernels take in as source: each level of calls compiles all again."""
    return kernel(function, inline="always")


def portable[Function: Callable[..., Any]](function: Function) -> Function:
    """Leave a function as it is for Python, and let kernels call it too."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small function that only kernels call, as a part of its callers."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a larger function that only kernels call. Its code is cached as a part of theirs."""
    return cast(Function, _ignoring_literals(numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)))


class _Pretyped(tuple[Any, ...]):
    named: Any
    _numba_type_: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return pretyped, (self.named,)


@typeof_impl.register(_Pretyped)
def _type_of_pretyped(value: _Pretyped, _context: Any) -> Any:
    return value._numba_type_


def pretyped[Named: tuple[Any, ...]](named: Named) -> Named:
    """A model's large named tuple of arrays, only for passing to kernels: Numba would work its type out at every call.

    A kernel unpacks it once, since reading a field touches the reference count of every array in it.
    """
    result = _Pretyped(named)
    result.named, result._numba_type_ = named, numba.typeof(named)
    return cast(Named, result)
