"""Sums of 16-bit products for kernels: twice the multiply-adds of floats in each instruction.

A `Words` value is a vector of 32-bit words, each either a sum or a pair of 16-bit numbers.
Offsets count elements of a C-contiguous array, and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from facefit.runtime.simd.lanes import CPU_FEATURES, INT, LANES, Lanes, address, call, picked, splat

LARGEST_PAIRED, LARGEST_SUM = 2**15 - 2, 0.99 * 2**31

_SHORT = ir.IntType(16)
# LLVM does not find x86's instruction for this in plain arithmetic. Other CPUs get the plain arithmetic.
_INSTRUCTIONS = {"avx512bw": (16, "llvm.x86.avx512.pmaddw.d.512"), "avx2": (8, "llvm.x86.avx2.pmadd.wd")}
_INSTRUCTION = next((each for feature, each in _INSTRUCTIONS.items() if feature in CPU_FEATURES), None)


class Words(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Words({count})")


@register_model(Words)
class _WordsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, words: Words) -> None:
        super().__init__(manager, words, ir.VectorType(INT, words.count))


@intrinsic
def no_sums(_: Any, vectors: Any) -> Any:
    """`no_sums(vectors)`: 16 zeros for each item of a tuple, whose length a kernel is compiled for."""
    count = LANES * vectors.count
    return Words(count)(vectors), lambda *_: ir.VectorType(INT, count)(None)


@intrinsic
def load_pairs(_: Any, array: Any, offset: Any, vectors: Any) -> Any:
    """`load_pairs(array, offset, vectors)`: as many pairs, from an int8 or int16 array."""
    count = LANES * vectors.count

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), 2 * count)
        values = builder.load(address(context, builder, array, args[0], args[1], stored), align=1)
        return builder.bitcast(builder.sext(values, ir.VectorType(_SHORT, 2 * count)), ir.VectorType(INT, count))

    is_fit = array.layout == "C" and array.dtype in (types.int8, types.int16)
    return (Words(count)(array, types.intp, vectors), emit) if is_fit else None


def _pair_products(builder: Any, left: Any, right: Any) -> Any:
    """Of two vectors of 16-bit numbers, the sum of each two neighbouring products."""
    count = left.type.count
    ints = ir.VectorType(INT, count // 2)
    if _INSTRUCTION is None:
        evens, odds = (
            builder.mul(
                *(builder.sext(picked(builder, each, each, range(first, count, 2)), ints) for each in (left, right))
            )
            for first in range(2)
        )
        return builder.add(evens, odds)
    if count == 2 * _INSTRUCTION[0]:
        return call(builder, _INSTRUCTION[1], ints, left, right)
    halves = range(count // 2), range(count // 2, count)
    low, high = (
        _pair_products(builder, *(picked(builder, each, each, half) for each in (left, right))) for half in halves
    )
    return picked(builder, low, high, range(count // 2))


@intrinsic
def add_products(_: Any, sums: Any, pairs: Any, array: Any, offset: Any) -> Any:
    """`add_products(sums, pairs, array, offset)`: each sum, plus its pair times the two int16 at `offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair = builder.load(address(context, builder, array, args[2], args[3], INT), align=1)
        shorts = ir.VectorType(_SHORT, 2 * sums.count)
        both = (builder.bitcast(each, shorts) for each in (args[1], splat(builder, pair, sums.count)))
        return builder.add(args[0], _pair_products(builder, *both))

    is_fit = array.layout == "C" and array.dtype == types.int16 and sums == pairs
    return (sums(sums, pairs, array, types.intp), emit) if is_fit else None


@intrinsic
def as_floats(_: Any, sums: Any) -> Any:
    """`as_floats(sums)`, as `Lanes`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], ir.VectorType(ir.FloatType(), sums.count))

    return Lanes(sums.count)(sums), emit
