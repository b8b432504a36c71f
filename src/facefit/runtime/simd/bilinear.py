"""The three steps of sampling an 8-bit image bilinearly, for kernels.

Each is made for many points before the next begins: one point's steps are too long a chain for a CPU to overlap.
A point's word is first the offset of the pixel above and left of it, and then the four pixels around it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from facefit.runtime.simd.lanes import FUSABLE, INT, address, splat

_PAIR = ir.IntType(16)


@intrinsic
def place(_: Any, words: Any, at: Any, width: Any, xs: Any, ys: Any) -> Any:
    """`place(words, at, width, xs, ys)`: store the offsets of points inside an image, and return their fractions."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, ints = args[3].type, ir.VectorType(INT, xs.count)
        columns, rows = builder.fptosi(args[3], ints), builder.fptosi(args[4], ints)
        offsets = builder.add(builder.mul(rows, splat(builder, builder.trunc(args[2], INT), xs.count)), columns)
        builder.store(offsets, address(context, builder, words, args[0], args[1], ints), align=1)
        pairs = zip(args[3:], (columns, rows), strict=True)
        fractions = [builder.fsub(position, builder.sitofp(whole, floats)) for position, whole in pairs]
        return context.make_tuple(builder, signature.return_type, fractions)

    return types.UniTuple(xs, 2)(words, types.intp, types.intp, xs, ys), emit


@intrinsic
def fetch(_: Any, words: Any, at: Any, pixels: Any, start: Any, width: Any) -> Any:
    """`fetch(words, at, pixels, start, width)`: one point's pixels, from the image at `start`.

    One more row and pixel must be readable after the image.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = address(context, builder, words, args[0], args[1], INT)
        offset = builder.zext(builder.load(word), args[3].type)
        # Plain loads of two neighbours at a time: gather instructions are slower on many CPUs.
        starts = (builder.add(origin, offset) for origin in (args[3], builder.add(args[3], args[4])))
        pairs = (builder.load(address(context, builder, pixels, args[2], start, _PAIR), align=1) for start in starts)
        upper, lower = (builder.zext(pair, INT) for pair in pairs)
        builder.store(builder.or_(upper, builder.shl(lower, INT(16))), word)

    return types.void(words, types.intp, pixels, types.intp, types.intp), emit


@intrinsic
def interpolate(_: Any, words: Any, at: Any, rightward: Any, downward: Any) -> Any:
    """`interpolate(words, at, rightward, downward)`: the samples, from their pixels and fractions."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, ints = args[2].type, ir.VectorType(INT, rightward.count)
        four = builder.load(address(context, builder, words, args[0], args[1], ints), align=1)

        def pixel(number: int) -> Any:
            shifted = builder.lshr(four, ints([8 * number] * ints.count))
            return builder.sitofp(builder.and_(shifted, ints([255] * ints.count)), floats)

        def blend(low: Any, high: Any, share: Any) -> Any:
            return builder.fadd(low, builder.fmul(builder.fsub(high, low), share, flags=FUSABLE), flags=FUSABLE)

        return blend(blend(pixel(0), pixel(1), args[2]), blend(pixel(2), pixel(3), args[2]), args[3])

    return rightward(words, types.intp, rightward, downward), emit
