"""Short float vectors for kernels, which LLVM maps onto whatever registers the CPU has.

Loops left to the auto-vectoriser keep their sums in memory. A `Lanes` value stays in registers:
one with AVX-512, two with AVX2, four with SSE or NEON. It supports `+`, `-`, `*` and `/` with
another vector or a number. Offsets count elements of a C-contiguous array, and are not checked.
A uint16 array stands for bfloat16, which NumPy lacks.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from facefit.runtime.kernel import Array

LANES = 16
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
CPU_FEATURES = {each[1:] for each in _FEATURES.split(",") if each.startswith("+")}
"""Those that Numba compiles for."""
HAS_WIDE_REGISTERS = "avx512f" in CPU_FEATURES
"""Whether a dozen vectors and more fit in registers at once."""

_FLOAT, INT = ir.FloatType(), ir.IntType(32)
FUSABLE = ("contract",)


class Lanes(types.Type):
    """Numba's type for a vector of float32."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_FLOAT, lanes.count))


def padded(count: int) -> int:
    """The smallest whole number of vectors' worth of elements that holds `count`."""
    return -(-count // LANES) * LANES


def aligned(array: Array) -> Array:
    """A copy that starts on a cache line, so that no vector straddles two."""
    room = np.empty(array.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def splat(builder: Any, value: Any, count: int) -> Any:
    empty = ir.VectorType(value.type, count)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, INT(0)), empty, ir.VectorType(INT, count)(None))


def picked(builder: Any, one: Any, other: Any, lanes: Sequence[int]) -> Any:
    """Some lanes of two vectors laid end to end."""
    return builder.shuffle_vector(one, other, ir.VectorType(INT, len(lanes))(list(lanes)))


def call(builder: Any, name: str, result: Any, *arguments: Any, fastmath: tuple[str, ...] = ()) -> Any:
    """Call one of LLVM's own functions."""
    shape = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments, fastmath=fastmath)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, count: int) -> Any:
    return (
        value if isinstance(kind, Lanes) else splat(builder, context.cast(builder, value, kind, types.float32), count)
    )


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, target: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), target.as_pointer())


def _emit_load(array: Any, count: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored, floats = ir.VectorType(context.get_data_type(array.dtype), count), ir.VectorType(_FLOAT, count)
        values = builder.load(address(context, builder, array, args[0], args[1], stored), align=1)
        if array.dtype == types.float32:
            return values
        if array.dtype == types.uint16:
            ints = ir.VectorType(INT, count)
            return builder.bitcast(builder.shl(builder.zext(values, ints), ints([16] * count)), floats)
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(values, floats)

    return emit


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """`load(array, offset)`: 16 floats or integers, as floats."""
    return (Lanes(LANES)(array, types.intp), _emit_load(array, LANES)) if array.layout == "C" else None


@intrinsic
def load_half(_: Any, array: Any, offset: Any) -> Any:
    """`load_half(array, offset)`: 8 of them."""
    return (Lanes(LANES // 2)(array, types.intp), _emit_load(array, LANES // 2)) if array.layout == "C" else None


@intrinsic
def load_several(_: Any, array: Any, offset: Any, vectors: Any) -> Any:
    """`load_several(array, offset, vectors)`: 16 for each item of a tuple, whose length a kernel is compiled for."""
    count = LANES * vectors.count
    return (Lanes(count)(array, types.intp, vectors), _emit_load(array, count)) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, offset: Any, values: Any) -> Any:
    """`store(array, offset, values)` into a float32 or bfloat16 array; or rounded into an int16 one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = args[2]
        if array.dtype == types.uint16:
            ints = ir.VectorType(INT, values.count)
            rounded = builder.add(builder.bitcast(stored, ints), ints([0x8000] * values.count))
            halves = ir.VectorType(ir.IntType(16), values.count)
            stored = builder.trunc(builder.lshr(rounded, ints([16] * values.count)), halves)
        elif array.dtype == types.int16:
            # In a float just above this, the lowest bits count integers.
            ints = builder.bitcast(
                builder.fadd(stored, stored.type([1.5 * 2**23] * values.count)), ir.VectorType(INT, values.count)
            )
            stored = builder.trunc(ints, ir.VectorType(ir.IntType(16), values.count))
        builder.store(stored, address(context, builder, array, args[0], args[1], stored.type), align=1)

    if array.layout == "C" and array.dtype in (types.float32, types.uint16, types.int16):
        return types.void(array, types.intp, values), emit
    return None


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """`item(array, offset)`: one element, without the cost of allowing for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = context.get_data_type(array.dtype)
        return builder.load(address(context, builder, array, args[0], args[1], stored))

    return (array.dtype(array, types.intp), emit) if array.layout == "C" else None


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """`prefetch(array, offset)`: start bringing an element into the cache. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, array, args[0], args[1], ir.IntType(8))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT(0), INT(3), INT(1))

    return types.void(array, types.intp), emit


def _binary(function: Any, combine: Callable[[Any, Any, Any], Any]) -> None:
    """Teach a function to work lane by lane. Numba's `overload` would compile it for each mix of types."""

    @type_callable(function)
    def typer(_: Any) -> Any:
        return lambda left, right: next((each for each in (left, right) if isinstance(each, Lanes)), None)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return combine(builder, *(_as_vector(context, builder, *pair, signature.return_type.count) for pair in pairs))

    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes), (Lanes, types.Boolean)):
        lower_builtin(function, *kinds)(emit)


def maximum(left: Any, right: Any) -> Any:
    """Like `minimum`, it gives `right` where `left` is NaN, so clamping makes any value safe to index with."""
    raise TypeError("only kernels can call this")


def minimum(left: Any, right: Any) -> Any:
    raise TypeError("only kernels can call this")


_binary(maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_binary(minimum, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
for _function in (operator.add, operator.iadd):
    _binary(_function, partial(ir.IRBuilder.fadd, flags=FUSABLE))
_binary(operator.sub, partial(ir.IRBuilder.fsub, flags=FUSABLE))
_binary(operator.mul, partial(ir.IRBuilder.fmul, flags=FUSABLE))
_binary(operator.truediv, ir.IRBuilder.fdiv)


def _unary(name: str) -> Any:
    def typer(_: Any, values: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return call(builder, f"llvm.{name}.v{values.count}f32", args[0].type, args[0])

        return values(values), emit

    return intrinsic(typer)


sqrt, magnitude = _unary("sqrt"), _unary("fabs")


@intrinsic
def total(_: Any, values: Any) -> Any:
    """`total(values)`: the sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{values.count}f32"
        return call(builder, name, _FLOAT, _FLOAT(0), args[0], fastmath=("reassoc", "nsz"))

    return types.float32(values), emit


@intrinsic
def largest(_: Any, values: Any) -> Any:
    """`largest(values)` of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, f"llvm.vector.reduce.fmax.v{values.count}f32", _FLOAT, args[0], fastmath=("nnan",))

    return types.float32(values), emit
