"""Sixteen bilinear samples of an 8-bit image at once, for kernels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from facefit.compute.lanes import FUSABLE, INT, address, splat


@intrinsic
def interpolate(_: Any, pixels: Any, start: Any, width: Any, xs: Any, ys: Any) -> Any:
    """`interpolate(pixels, start, width, xs, ys)`: bilinear samples of the 8-bit image at `start`.

    Points must lie inside the image, and one more row and pixel must be readable after it.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, ints = args[3].type, ir.VectorType(INT, xs.count)
        pair = ir.IntType(16)
        columns, rows = builder.fptosi(args[3], ints), builder.fptosi(args[4], ints)
        row_length = splat(builder, builder.trunc(args[2], INT), xs.count)
        offsets = builder.add(builder.mul(rows, row_length), columns)

        def blend(low: Any, high: Any, position: Any, whole: Any) -> Any:
            share = builder.fsub(position, builder.sitofp(whole, floats))
            return builder.fadd(low, builder.fmul(builder.fsub(high, low), share, flags=FUSABLE), flags=FUSABLE)

        def read_row(origin: Any) -> Any:
            # Plain loads of two neighbours at a time: gather instructions are slower on many CPUs.
            pairs = ir.VectorType(pair, xs.count)(None)
            for lane in map(INT, range(xs.count)):
                offset = builder.add(origin, builder.zext(builder.extract_element(offsets, lane), origin.type))
                value = builder.load(address(context, builder, pixels, args[0], offset, pair), align=1)
                pairs = builder.insert_element(pairs, value, lane)
            both = builder.zext(pairs, ints)
            left, right = builder.and_(both, ints([255] * xs.count)), builder.lshr(both, ints([8] * xs.count))
            return blend(builder.sitofp(left, floats), builder.sitofp(right, floats), args[3], columns)

        return blend(read_row(args[1]), read_row(builder.add(args[1], args[2])), args[4], rows)

    return xs(pixels, types.intp, types.intp, xs, ys), emit
