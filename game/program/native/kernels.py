"""The kernels of all operations but trees, and the loop that runs them."""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from game.program.graph import LEAST_SQUARED_DISTANCE
from game.program.native.language import (
    DOUBLE,
    INT64,
    Code,
    Columns,
    Doubles,
    Ints,
    Kernel,
    Longs,
    Value,
    Variable,
)

OUTPUTS_AT_ONCE = 4
"""The number of output columns whose sums the matrix product keeps in registers at a time."""
KEYS_AT_ONCE = 8
_ODD = 0x2545F4914F6CDD1D
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
"""These add up to log(2). The first has so few bits that its product with a whole exponent is exact."""
_ROUNDER = 1.5 * 2**52
"""Adding this constant rounds a double to an integer, which can then be read from the sum's lowest bits."""


def run(
    code: Code,
    instructions: Longs,
    length: Value,
    values: Doubles,
    inputs: Value,
    results: Doubles,
    result: Columns,
    outputs: Value,
    rows: Value,
) -> None:
    """Run all instructions on one block of rows after another. The inputs take the first slots.

    An instruction is its own length, its kernel's address, and the kernel's arguments.
    """
    with code.loop(rows, step=code.lanes) as first:
        count = code.clip(rows - first, 0, code.lanes)
        with code.loop(code.lanes) as lane:
            # The spare lanes of the last block repeat its last row.
            row = values.after((first + code.clip(lane, 0, count - 1)) * inputs)
            with code.loop(inputs) as column:
                code.workspace.after(column, DOUBLE)[lane] = row[column]
        at = Variable(code, INT64, 0)
        with code.as_long_as(lambda: at.value < length):
            code.call_kernel(instructions[at.value + 1], instructions.after(at.value + 2))
            at.value += instructions[at.value]
        with code.loop(count) as lane, code.loop(outputs) as column:
            results[(first + lane) * outputs + column] = result.cells(column)[lane]


def _exp(code: Code, x: Value) -> Value:
    """Split x into n log(2) + r, and return 2**n times the Taylor series of exp(r).

    The C library's function takes one number at a time. This takes a vector, and is right to the last bit or
    two for results between 1e-307 and 1e307.
    """
    rounded = code.call("fmuladd", x, 1 / math.log(2), _ROUNDER)
    n = rounded - _ROUNDER
    r = code.call("fmuladd", n, -_LN2_LOW, code.call("fmuladd", n, -_LN2_HIGH, x))
    series: Value | float = 1 / math.factorial(12)
    for power in reversed(range(12)):
        series = code.call("fmuladd", series, r, 1 / math.factorial(power))
    two_to_n = ((rounded.cast("bitcast", INT64) + 1023) << 52).cast("bitcast", DOUBLE)
    return code.where(x < -708, 0, code.where(x > 709, math.inf, two_to_n * series))


def _by_vectors(function: Callable[..., Value]) -> Kernel:
    """Return an elementwise kernel that applies `function` to whole vectors of rows.

    The function always gets three operands, and ignores those that it does not need.
    """

    def kernel(code: Code, out: Columns, width: Value, a: Columns, b: Columns, c: Columns) -> None:
        with code.loop(width) as column:
            result = function(code, a[column], b[column], c[column])
            out[column] = result if result.is_double else code.where(result, _ones(code), 0)

    return kernel


def _ones(code: Code) -> Value:
    return Value(code, code.as_type(1, code.vector))


def _by_cells(function: Callable[..., Value]) -> Kernel:
    """Return an elementwise kernel that applies `function` one number at a time, as the C library requires."""

    def kernel(code: Code, out: Columns, width: Value, a: Columns, b: Columns, c: Columns) -> None:
        with code.loop(width) as column, code.loop(code.lanes) as lane:
            out.cells(column)[lane] = function(code, a.cells(column)[lane], b.cells(column)[lane])

    return kernel


CELLWISE: dict[str, Kernel] = {
    "add": _by_vectors(lambda code, a, b, _: a + b),
    "subtract": _by_vectors(lambda code, a, b, _: a - b),
    "multiply": _by_vectors(lambda code, a, b, _: a * b),
    "divide": _by_vectors(lambda code, a, b, _: a / b),
    "minimum": _by_vectors(lambda code, a, b, _: code.where((a < b) | a.is_nan(), a, b)),
    "maximum": _by_vectors(lambda code, a, b, _: code.where((a > b) | a.is_nan(), a, b)),
    "absolute": _by_vectors(lambda code, a, *_: code.call("fabs", a)),
    "floor": _by_vectors(lambda code, a, *_: code.call("floor", a)),
    "sqrt": _by_vectors(lambda code, a, *_: code.call("sqrt", a)),
    "exp": _by_vectors(lambda code, a, *_: _exp(code, a)),
    "tanh": _by_vectors(lambda code, a, *_: 1 - 2 / (_exp(code, a + a) + 1)),
    "log": _by_cells(lambda code, a, _: code.call("log", a)),
    "sin": _by_cells(lambda code, a, _: code.call("sin", a)),
    "power": _by_cells(lambda code, a, b: code.call("pow", a, b)),
    "greater": _by_vectors(lambda code, a, b, _: a > b),
    "less_equal": _by_vectors(lambda code, a, b, _: a <= b),
    "equal": _by_vectors(lambda code, a, b, _: a.equals(b)),
    "isnan": _by_vectors(lambda code, a, *_: a.is_nan()),
    "where": _by_vectors(lambda code, test, a, b: code.where(test.equals(0), b, a)),
    "fill": _by_vectors(lambda code, a, b, _: code.where(a.is_nan(), b, a)),
    "single": _by_vectors(lambda code, a, *_: a.cast("fptrunc", ir.FloatType()).cast("fpext", DOUBLE)),
}


def constant(code: Code, out: Columns, width: Value, numbers: Doubles) -> None:
    with code.loop(width) as column:
        out[column] = numbers[column]


def matmul(code: Code, out: Columns, width: Value, x: Columns, inputs: Value, weights: Doubles) -> None:
    """Emit the matrix product `x @ weights`.

    The weights are stored in strips of `OUTPUTS_AT_ONCE` columns, each strip row by row.
    """
    with code.loop(width, step=OUTPUTS_AT_ONCE) as first:
        strip = weights.after(first * inputs)
        sums = [Variable(code, code.vector, 0) for _ in range(OUTPUTS_AT_ONCE)]
        with code.loop(inputs) as column:
            vector, factors = x[column], strip.after(column * OUTPUTS_AT_ONCE)
            for place, total in enumerate(sums):
                total.value = code.call("fmuladd", vector, factors[place], total.value)
        for place, total in enumerate(sums):
            with code.when(first + place < width):
                out[first + place] = total.value


def bucket_of(bits: Any, shift: Any) -> Any:
    """Return the hash bucket of a double's bits, by multiplicative hashing, in a kernel or in NumPy."""
    return ((bits ^ (bits >> 32)) * _ODD) >> shift


def find(
    code: Code, out: Columns, width: Value, x: Columns, layout: Longs, starts: Ints, keys: Doubles, places: Ints
) -> None:
    """Look each cell up in its column's hash table, with no branch on the data.

    The keys are in the order of their buckets. All keys of a bucket are compared at once, with those that
    follow them. `layout` has for each column its first bucket, the hash's shift, the most keys in a bucket, and
    where its own keys end; `places` has the answer for an unknown cell there.
    """
    window = ir.VectorType(DOUBLE, KEYS_AT_ONCE)
    with code.loop(width) as column:
        first_bucket, shift, most, unknown = (layout[4 * column + part] for part in range(4))
        cells, results = x.cells(column), out.cells(column)
        with code.loop(code.lanes) as lane:
            value = cells[lane] + 0.0  # This makes minus zero plain zero.
            start = starts[first_bucket + bucket_of(value.cast("bitcast", INT64), shift)]
            found = Variable(code, INT64, unknown)
            with code.loop(start + most, start=start, step=KEYS_AT_ONCE) as first:
                matches = code.as_bits(keys.after(first, window)[0].equals(value))
                at = first + matches.lowest_bit()
                found.value ^= (found.value ^ at) & (matches > 0).cast("sext", INT64)
            results[lane] = places[found.value].cast("sitofp", DOUBLE)


def take(
    code: Code, out: Columns, x: Columns, inputs: Value, table: Doubles, rows: Value, columns: Value
) -> None:
    last = (rows - 1).cast("sitofp", DOUBLE)
    with code.loop(inputs) as source, code.loop(columns) as column:
        places, results = x.cells(source), out.cells(source * columns + column)
        with code.loop(code.lanes) as lane:
            results[lane] = table[code.clip(places[lane], 0, last).cast("fptosi", INT64) * columns + column]


def interpolate(code: Code, out: Columns, width: Value, x: Columns, pieces: Doubles, starts: Ints) -> None:
    """Emit piecewise-linear interpolation of each column.

    Each piece is three numbers: a knot's x, its y, and the slope after it. A cell uses the last piece whose x
    it reaches.
    """
    with code.loop(width) as column:
        vector = x[column]
        result = Variable(code, code.vector, pieces[3 * starts[column] + 1])
        with code.loop(starts[column + 1], start=starts[column]) as piece:
            place, height, slope = (pieces[3 * piece + part] for part in range(3))
            result.value = code.where(vector >= place, slope * (vector - place) + height, result.value)
        out[column] = result.value


def nearest_sums(
    code: Code,
    out: Columns,
    width: Value,
    distances: Columns,
    points: Value,
    heaps: Columns,
    k: Value,
    table: Doubles,
    by_distance: Value,
    slack: Doubles,
) -> None:
    """Find each row's k-th distance with a heap, and then add up the points that are no further."""
    with code.loop(k + 1) as place:
        heaps[place] = math.inf
    heaps[k] = -math.inf  # This stands in for a second child that the heap lacks.
    with code.loop(points) as point, code.lanes_where(distances[point] < heaps[0]) as lane:
        _replace_largest(code, heaps, k, lane, distances.cells(point)[lane])
    reach = code.call("fabs", heaps[0]) * (1 + slack[0]) + slack[0]
    with code.loop(width) as column:
        out[column] = 0
    with code.loop(points) as point, code.lanes_where(distances[point] <= reach) as lane:
        distance = code.call("sqrt", code.clip(distances.cells(point)[lane], LEAST_SQUARED_DISTANCE, math.inf))
        divisor = code.where(by_distance > 0, distance, 1)
        with code.loop(width) as column:
            out.cells(column)[lane] += table[point * width + column] / divisor


def _replace_largest(code: Code, heaps: Columns, size: Value, lane: Value, value: Value) -> None:
    """Put a value in place of the root of one lane's max-heap, and sift it down."""
    at, child = Variable(code, INT64, 0), Variable(code, INT64, 1)
    with code.as_long_as(lambda: child.value < size):
        left, right = heaps.cells(child.value)[lane], heaps.cells(child.value + 1)[lane]
        larger = code.where(right > left, right, left)
        with code.either(larger > value) as (then, otherwise):
            with then:
                heaps.cells(at.value)[lane] = larger
                at.value = child.value + (right > left).cast("zext", INT64)
                child.value = 2 * at.value + 1
            with otherwise:
                child.value = size
    heaps.cells(at.value)[lane] = value
