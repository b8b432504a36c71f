"""Sums of neighbouring bytes for kernels, which LLVM's own vectoriser spends mostly on shuffles.

Offsets count bytes of a C-contiguous array, and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from facefit.runtime.simd.lanes import CPU_FEATURES, address, call, picked

OCTETS = 32
"""How many results each call stores."""
WEIGHS_TRIPLES = "avx2" in CPU_FEATURES

_BYTE, _SHORT = ir.IntType(8), ir.IntType(16)
_SHORTS = ir.VectorType(_SHORT, OCTETS)


def _store_shifted(context: Any, builder: Any, kind: Any, array: Any, at: Any, sums: Any, bits: int) -> None:
    rounded = builder.lshr(builder.add(sums, _SHORTS([1 << bits - 1] * OCTETS)), _SHORTS([bits] * OCTETS))
    result = builder.trunc(rounded, ir.VectorType(_BYTE, OCTETS))
    builder.store(result, address(context, builder, kind, array, at, result.type), align=1)


@intrinsic
def halve(_: Any, pixels: Any, upper: Any, lower: Any, at: Any) -> Any:
    """`halve(pixels, upper, lower, at)`: store the rounded means of 2x2 blocks, from two rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = _SHORTS(None)
        for row in args[1:3]:
            pairs = builder.load(address(context, builder, pixels, args[0], row, _SHORTS), align=1)
            left, right = builder.and_(pairs, _SHORTS([255] * OCTETS)), builder.lshr(pairs, _SHORTS([8] * OCTETS))
            sums = builder.add(sums, builder.add(left, right))
        _store_shifted(context, builder, pixels, args[0], args[3], sums, 2)

    return types.void(pixels, types.intp, types.intp, types.intp), emit


@intrinsic
def weigh_triples(_: Any, triples: Any, first: Any, last: Any, means: Any, at: Any) -> Any:
    """`weigh_triples(triples, first, last, means, at)`: store rounded means of the triples from number `at` on.

    Weights are in 256ths, and the middle byte has what `first` and `last` leave. Only if `WEIGHS_TRIPLES`.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # The instruction sums two products in 15 bits, so each outer byte is paired with a share of the middle one.
        shares = ir.VectorType(_BYTE, 4)(None)
        outer = builder.trunc(args[1], _BYTE), builder.trunc(args[2], _BYTE)
        for lane, share in enumerate(part for each in outer for part in (each, builder.sub(_BYTE(-128), each))):
            shares = builder.insert_element(shares, share, _BYTE(lane))
        shares = picked(builder, shares, shares, ([0, 1] * 4 + [2, 3] * 4) * 2)

        def read(offset: int) -> Any:
            start = builder.add(builder.mul(args[4], args[4].type(3)), args[4].type(offset))
            return builder.load(address(context, builder, triples, args[0], start, ir.VectorType(_BYTE, 16)), align=1)

        def weigh(offset: int, skipped: int) -> Any:
            """Four triples in each half of a register, as bytes cannot be shuffled between the halves."""
            order = [skipped + 3 * triple + byte for side in (0, 2) for triple in range(4) for byte in (side, 1)]
            pairs = picked(builder, read(offset), read(offset + 48), order + [16 + each for each in order])
            return call(builder, "llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(_SHORT, 16), pairs, shares)

        def eights(offset: int) -> Any:
            both, order = (weigh(offset, 0), weigh(offset + 8, 4)), [*range(4), *range(16, 20)]
            order += [8 + each for each in order]
            return builder.add(picked(builder, *both, order), picked(builder, *both, [4 + each for each in order]))

        order = [start + each for start in (0, 16, 8, 24) for each in range(8)]
        _store_shifted(context, builder, means, args[3], args[4], picked(builder, eights(0), eights(24), order), 8)

    return types.void(triples, types.intp, types.intp, means, types.intp), emit
