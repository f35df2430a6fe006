"""Pass long-lived named tuples of arrays to kernels by pointer.

Numba passes a tuple by value: seven arguments and an atomic reference count for each array, in
every call. A packed record is one pointer to the arrays' addresses and shapes, which compiles and
runs much faster. A kernel reads its fields by name, as read-only arrays that it borrows: it must
not return them.
"""

import struct
import zlib
from collections.abc import Sequence
from functools import cache
from typing import Any, cast

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, models, register_model, unbox
from numba.np.arrayobj import populate_array


class _RecordType(types.Type):  # type: ignore[misc]
    """A pointer to 64-bit words: one for a number, and for an array its address and shape."""

    def __init__(self, name: str, fields: tuple[tuple[str, Any], ...]) -> None:
        self.fields, offset = {}, 0
        for field, field_type in fields:
            self.fields[field] = field_type, offset
            offset += 1 + getattr(field_type, "ndim", 0)
        super().__init__(f"{name}({', '.join(f'{field}: {type_}' for field, type_ in fields)})")
        self._short_name = name

    @property
    def mangling_args(self) -> tuple[str, tuple[int]]:
        return self._short_name, (zlib.crc32(self.name.encode()),)


class _PackedRecord:
    """Keeps a named tuple alive, along with the words that describe it."""

    def __init__(self, record: Any) -> None:
        self._record, layouts = record, []
        words: list[int] = []
        for field, value in zip(record._fields, record, strict=True):
            if isinstance(value, np.ndarray):
                assert value.flags.c_contiguous, f"{field} must be contiguous"
                words += value.ctypes.data, *value.shape
                layouts.append((value.dtype, value.ndim))
            elif isinstance(value, float):
                words += struct.unpack("q", struct.pack("d", value))
                layouts.append((np.dtype(np.float64), 0))
            else:
                words.append(value)
                layouts.append((np.dtype(np.int64), 0))
        self._words = np.array(words, np.int64)
        self.address = self._words.ctypes.data
        record_class: type = type(record)
        self._numba_type_ = _get_record_type(record_class, tuple(layouts))

    def __getattr__(self, field: str) -> Any:
        return getattr(self._record, field)


class _SequenceType(types.Array):  # type: ignore[misc]
    """An array of pointers to packed records."""

    def __init__(self, record_type: _RecordType) -> None:
        super().__init__(record_type, 1, "C", name=f"sequence({record_type})")


class _PackedSequence:
    """Keeps packed records alive, along with their count and their addresses.

    It is no ndarray, because Numba's dispatcher would take all those for one type.
    """

    def __init__(self, records: list[_PackedRecord]) -> None:
        record_type = records[0]._numba_type_
        assert all(record._numba_type_ is record_type for record in records)
        self._records = records
        self._words = np.array([len(records), *(record.address for record in records)], np.int64)
        self.address, self._numba_type_ = self._words.ctypes.data, _get_sequence_type(record_type)


def pack_record[Record: tuple[Any, ...]](record: Record) -> Record:
    """Return a kernel argument for a named tuple of contiguous arrays, ints and floats."""
    return cast(Record, _PackedRecord(record))


def pack_records[Record: tuple[Any, ...]](records: Sequence[Record]) -> Sequence[Record]:
    """Return a sequence, for kernels only, of one or more named tuples with equal field types."""
    return cast(Sequence[Record], _PackedSequence(list(map(_PackedRecord, records))))


@cache
def _get_record_type(record_class: Any, layouts: tuple[tuple[Any, int], ...]) -> _RecordType:
    """`layouts` has the dtype of each field, and its number of dimensions: 0 for a number."""
    field_types = [
        types.Array(from_dtype(dtype), ndim, "C", readonly=True) if ndim else from_dtype(dtype)
        for dtype, ndim in layouts
    ]
    fields = tuple(zip(record_class._fields, field_types, strict=True))
    return _RecordType(record_class.__name__, fields)


_get_sequence_type = cache(_SequenceType)


class _RecordAttributes(AttributeTemplate):  # type: ignore[misc]
    key = _RecordType

    def generic_resolve(self, record_type: _RecordType, field: str) -> Any:
        return record_type.fields.get(field, (None,))[0]


def _lower_field(context: Any, builder: Any, record_type: Any, record: Any, field: str) -> Any:
    field_type, offset = record_type.fields[field]
    words = builder.bitcast(record, cgutils.intp_t.as_pointer())

    def load_word(position: int, word_type: Any = cgutils.intp_t) -> Any:
        address = builder.gep(words, [cgutils.intp_t(offset + position)])
        word = builder.load(builder.bitcast(address, word_type.as_pointer()))
        # No kernel writes a record, so LLVM may hoist the load out of any loop.
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word

    if not isinstance(field_type, types.Array):
        return load_word(0, context.get_value_type(field_type))
    array = context.make_array(field_type)(context, builder)
    shape = [load_word(1 + axis) for axis in range(field_type.ndim)]
    itemsize = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(field_type.dtype)))
    strides = [itemsize]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, load_word(0, array.data.type), shape, strides, itemsize, meminfo=None)
    return array._getvalue()


def _unbox_record(record_type: Any, instance: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.object_getattr_string(instance, "address")
    pointer = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    return NativeValue(pointer)


def _unbox_sequence(sequence_type: Any, instance: Any, unboxer: Any) -> Any:
    builder, pointer = unboxer.builder, _unbox_record(sequence_type, instance, unboxer).value
    words = builder.bitcast(pointer, cgutils.intp_t.as_pointer())
    array, itemsize = unboxer.context.make_array(sequence_type)(unboxer.context, builder), 8
    data = builder.bitcast(builder.gep(words, [cgutils.intp_t(1)]), array.data.type)
    strides = [cgutils.intp_t(itemsize)]
    populate_array(array, data, [builder.load(words)], strides, itemsize, meminfo=None)
    return NativeValue(array._getvalue())


register_model(_RecordType)(models.OpaqueModel)
register_model(_SequenceType)(models.ArrayModel)
infer_getattr(_RecordAttributes)
lower_getattr_generic(_RecordType)(_lower_field)
unbox(_RecordType)(_unbox_record)
unbox(_SequenceType)(_unbox_sequence)
