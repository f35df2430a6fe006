"""Generates the code that converts a kernel's arguments and result, without calls into Python.

Numba's own wrapper calls Python functions to unpickle classes and to construct named tuples, and
does not check them for errors. A signal that arrived during the kernel raises its exception in the
first of those calls, and the process crashes on the null result. Signal handlers run only between
bytecodes, so a wrapper that executes none is safe under any handler. It is also faster.
"""

from functools import partial
from typing import Any, NamedTuple

from numba.core.pythonapi import PythonAPI


class _Constant(NamedTuple):
    value: object


class _WrapperApi(PythonAPI):  # type: ignore[misc]
    """Emits C API calls. Constants come from the kernel's environment, which loads with it."""

    def get_env_manager(self, *arguments: Any) -> Any:
        self._environment = super().get_env_manager(*arguments)
        self._tuple_classes: list[Any] = []  # the LLVM values that hold named tuple classes
        return self._environment

    def serialize_object(self, value: object) -> _Constant:
        return _Constant(value)

    def unserialize(self, serialized: Any) -> Any:
        if not isinstance(serialized, _Constant):  # an exception that the kernel has raised
            return super().unserialize(serialized)
        reference = self._borrow_constant(serialized.value)
        self.incref(reference)
        if isinstance(serialized.value, type) and issubclass(serialized.value, tuple):
            self._tuple_classes.append(reference)
        return reference

    def call(self, callee: Any, args: Any = None, kws: Any = None) -> Any:
        if any(callee is reference for reference in self._tuple_classes):
            # A named tuple's own `__new__` is a Python function.
            return self.call_function_objargs(self._borrow_constant(tuple.__new__), (callee, args))
        return super().call(callee, args, kws)

    def _borrow_constant(self, value: object) -> Any:
        return self._environment.read_const(self._environment.add_const(value))


def install_wrapper_generator(context: Any) -> None:
    """Make `context`, the Numba target context of one compilation, generate this wrapper."""
    wrapper_context = context.subtarget()
    wrapper_context.get_python_api = partial(_WrapperApi, wrapper_context)
    context.create_cpython_wrapper = wrapper_context.create_cpython_wrapper
