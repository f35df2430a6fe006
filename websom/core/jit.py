"""The decorators that compile all Numba kernels, and their disk cache."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from time import monotonic
from types import SimpleNamespace
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.extending import intrinsic, is_jitted

from websom.core import kernel_records, kernel_wrapper
from websom.core.interrupts import defer_interrupts, raise_if_interrupted
from websom.core.platform import register_fork_hooks

# Reassociation lets reductions vectorize. Full fastmath would also assume away infinities.
_NJIT_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_INTERNAL_OPTIONS = _NJIT_OPTIONS | {"no_cpython_wrapper": True}
_INLINE_OPTIONS = _INTERNAL_OPTIONS | {"_nrt": False, "forceinline": True}

_PROGRESS_SECONDS = 5

CACHE_LINE_BYTES = 64

# Casts for use in kernels. An unsigned index avoids Numba's wraparound check.
to_signed: Callable[[Any], int] = cast(Any, np.int64)
to_unsigned: Callable[[Any], int] = cast(Any, np.uint64)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A dispatcher that defers Ctrl-C while it loads or compiles.

    LLVM calls back into Python through ctypes, which would discard the KeyboardInterrupt and
    continue without the machine code.
    """

    def compile(self, signature: Any) -> Any:
        with defer_interrupts():
            return super().compile(signature)


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Skips Numba's per-function passes, which the passes over the whole module repeat."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _LinkOnlyLibrary(_KernelLibrary):
    """The LLVM IR of a function that only kernels call. Each of them optimizes and compiles it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        """Numba stores a function's environment in a global of its machine code."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class _CompilationProgress:
    """Tells the user why the first run is slow, and every few seconds that it goes on."""

    def __init__(self) -> None:
        self.has_disk_cache, self._function_count, self._last_message_time = True, 0, 0.0

    def record_function(self) -> None:
        message = f"Still compiling: {self._function_count} functions are done."
        if not self._function_count:
            message = "Compiling WEBSOM for this machine. " + (
                "That is done once, and takes under a minute."
                if self.has_disk_cache
                else "That is repeated at every start, because no cache directory is writable: "
                "set NUMBA_CACHE_DIR to one that is."
            )
        if not self._function_count or monotonic() > self._last_message_time + _PROGRESS_SECONDS:
            logging.getLogger(__name__).warning(message)
            self._last_message_time = monotonic()
        self._function_count += 1


_progress = _CompilationProgress()


class _KernelCompiler(Compiler):  # type: ignore[misc]
    """Numba's pipeline with the wrapper of `kernel_wrapper`. Each cache miss creates one."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        kernel_wrapper.install_wrapper_generator(self.state.targetctx)
        is_internal = self.state.flags.no_cpython_wrapper
        library_class = _LinkOnlyLibrary if is_internal else _KernelLibrary
        self.state.library = library_class(self.state.targetctx.codegen(), "websom")
        self.state.library.enable_object_caching()
        _progress.record_function()


class _InterruptListener(event.Listener):  # type: ignore[misc]
    """Delivers a deferred Ctrl-C between two compiler passes, where an exception is safe."""

    def on_start(self, compiler_pass: Any) -> None:
        raise_if_interrupted()

    def on_end(self, compiler_pass: Any) -> None:
        pass


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, without the 0.25 s in which a load first initializes the compiler."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        try:
            loaded = self._load_overload(signature, context)
        except Exception:  # pip leaves an older version's cache files, which may not unpickle
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that compile at once can give one file name to different signatures.
        return loaded if loaded and loaded.signature.args == tuple(signature) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # the kernel works without its cache
            super().save_overload(signature, compiled)


event.register("numba:run_pass", _InterruptListener())
# A fork waits for another thread's compilation, or the child could never load a kernel.
register_fork_hooks(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def compile_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a serial function that releases the GIL.

    Parallelism comes from `concurrency.thread_pool`, because Numba's own threads are unsafe in a
    threaded server and after a fork.
    """
    return _compile_function(function, _NJIT_OPTIONS)


def compile_internal[Function: Callable[..., object]](function: Function) -> Function:
    """Like `compile_kernel`, for a function that only kernels call. It compiles much faster."""
    return _compile_function(function, _INTERNAL_OPTIONS)


def compile_inline[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that only kernels call, and that neither allocates nor returns an array.

    It needs no reference counts, which are atomic and stall threads that share an array. It is
    always inlined, since a call passes each array as seven arguments.
    """
    return _compile_function(function, _INLINE_OPTIONS)


def compile_inline_exact[Function: Callable[..., object]](function: Function) -> Function:
    """Like `compile_inline`, without fastmath, so that it rounds the same in every caller."""
    return _compile_function(function, _INLINE_OPTIONS | {"fastmath": False})


def _define_prefetch(_: Any, array: Any, flat_index: Any) -> tuple[Any, Any]:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # read, high locality, data cache
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *hints)])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, *hints])

    return numba.void(array, numba.intp), generate_code


# In a kernel, `prefetch(array, flat_index)` starts loading that element into the CPU cache.
prefetch: Callable[[Any, int], None] = intrinsic(_define_prefetch)


def _compile_function[Function: Callable[..., object]](
    function: Function, options: dict[str, Any]
) -> Function:
    # Numba invalidates a cache entry only when the kernel's own file changes. The entry is named
    # after the kernel, so a checksum of the module's imports is appended to that name.
    module_globals = function.__globals__.values()
    dependencies = "".join(_get_cache_key(value, function.__module__) for value in module_globals)
    dependencies += f"{_checksum_file(__file__)} {_checksum_file(kernel_wrapper.__file__)}"
    dependencies += f" {_checksum_file(kernel_records.__file__)}"
    function.__qualname__ += f"_{zlib.crc32(dependencies.encode()):x}"
    dispatcher = _Kernel(function, targetoptions=dict(options), pipeline_class=_KernelCompiler)
    try:
        if not options.get("no_cpython_wrapper"):
            dispatcher._cache = _KernelCache(function)
    except RuntimeError:  # no writable cache directory
        _progress.has_disk_cache = False
    return cast(Function, dispatcher)


def _get_cache_key(value: Any, module: str) -> str:
    """Return what the global `value` contributes to the compiled code of `module`."""
    if isinstance(value, int | float | np.number):
        return f"{value!r} "
    if isinstance(value, type):
        return " ".join(getattr(value, "_fields", ()))
    if is_jitted(value) and value.__module__ != module:
        return f"{value.__qualname__} {_checksum_file(value.py_func.__code__.co_filename)} "
    return ""


@cache
def _checksum_file(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())
