"""The notation that kernels are written in: Python's operators and `with` blocks, which emit LLVM's IR.

A kernel works on a block of rows. A column of that block is one vector, with a lane for each row, and lives in
a numbered slot of the workspace. Every row goes through the same arithmetic, so its result depends neither on
the other rows nor on the number of lanes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

DOUBLE, INT64, INT32, BYTE = ir.DoubleType(), ir.IntType(64), ir.IntType(32), ir.IntType(8)
POINTER = ir.PointerType()


def _element(kind: ir.Type) -> ir.Type:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def _arithmetic(of_integers: str, of_doubles: str = "", swapped: bool = False) -> Callable[..., "Value"]:
    def operator(self: "Value", other: Any) -> "Value":
        operands = self.code.alike(other, self) if swapped else self.code.alike(self, other)
        emit = getattr(self.code.builder, of_doubles if self.is_double else of_integers)
        return Value(self.code, emit(*operands))

    return operator


def _comparison(sign: str) -> Callable[..., "Value"]:
    def operator(self: "Value", other: Any) -> "Value":
        compare = self.code.builder.fcmp_ordered if self.is_double else self.code.builder.icmp_signed
        return Value(self.code, compare(sign, *self.code.alike(self, other)))

    return operator


class Value:
    """A number, a boolean or a vector of either, in a kernel being written.

    Its operators emit LLVM instructions. A comparison with NaN is false.
    """

    def __init__(self, code: "Code", emitted: ir.Value) -> None:
        self.code, self.emitted = code, emitted
        self.is_double = _element(emitted.type) == DOUBLE

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", swapped=True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", swapped=True)
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals = _comparison("==")

    def __invert__(self) -> "Value":
        return self ^ -1

    def is_nan(self) -> "Value":
        return Value(self.code, self.code.builder.fcmp_unordered("uno", self.emitted, self.emitted))

    def lowest_bit(self) -> "Value":
        """Return the place of an integer's lowest bit that is set, or 64 if there is none."""
        return Value(self.code, self.code.builder.cttz(self.emitted, ir.IntType(1)(0)))

    def cast(self, instruction: str, element: ir.Type) -> "Value":
        """Convert each lane with one of LLVM's casts, such as `fptosi` or `bitcast`."""
        own = self.emitted.type
        kind = ir.VectorType(element, own.count) if isinstance(own, ir.VectorType) else element
        return Value(self.code, getattr(self.code.builder, instruction)(self.emitted, kind))


class Array:
    """Memory that holds values of one type. Narrow integers are read as 64 bits, and no index is checked."""

    def __init__(self, code: "Code", address: ir.Value, kind: ir.Type) -> None:
        self.code, self.address, self.kind = code, address, kind

    def after(self, count: Any, kind: ir.Type | None = None) -> "Array":
        """Return the memory that begins `count` entries on, perhaps as values of another type."""
        index = count.emitted if isinstance(count, Value) else INT64(count)
        address = self.code.builder.gep(self.address, [index], source_etype=self.kind)
        return Array(self.code, address, self.kind if kind is None else kind)

    def __getitem__(self, index: Any) -> Value:
        value = Value(self.code, self.code.builder.load(self.after(index).address, typ=self.kind, align=1))
        return value.cast("sext", INT64) if self.kind in (INT32, BYTE) else value

    def __setitem__(self, index: Any, value: Any) -> None:
        self.code.builder.store(self.code.as_type(value, self.kind), self.after(index).address, align=1)


class Variable:
    """A value that a loop or a branch may change."""

    def __init__(self, code: "Code", kind: ir.Type, first: Any) -> None:
        self._memory = code.local(kind, 1)
        self.value = first

    @property
    def value(self) -> Value:
        return self._memory[0]

    @value.setter
    def value(self, new: Any) -> None:
        self._memory[0] = new


class Columns:
    """A matrix in the workspace, given by the slot of each of its columns."""

    def __init__(self, workspace: Array, slots: Array) -> None:
        self._workspace, self._slots = workspace, slots

    def __getitem__(self, column: Any) -> Value:
        return self._workspace[self._slots[column]]

    def __setitem__(self, column: Any, vector: Any) -> None:
        self._workspace[self._slots[column]] = vector

    def cells(self, column: Any) -> Array:
        """Return a column as an array with an entry for each row."""
        return self._workspace.after(self._slots[column], DOUBLE)


class Code:
    """The builder of one kernel's LLVM function, whose parameters are the workspace and a list of 64-bit
    arguments.
    """

    def __init__(self, module: ir.Module, name: str, lanes: int) -> None:
        self.lanes, self.vector = lanes, ir.VectorType(DOUBLE, lanes)
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER, POINTER]), name)
        # LLVM keeps a variable in a register only if its memory is reserved in the function's first block.
        self._entry = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._entry.position_before(self._entry.branch(self.builder.block))
        self.workspace = Array(self, function.args[0], self.vector)
        self.arguments = Array(self, function.args[1], INT64)

    def array_at(self, address: Value, kind: ir.Type) -> Array:
        return Array(self, self.builder.inttoptr(address.emitted, POINTER), kind)

    def local(self, kind: ir.Type, count: int) -> Array:
        memory = self._entry.alloca(ir.ArrayType(kind, count))
        memory.type = POINTER
        return Array(self, memory, kind)

    def as_type(self, value: Any, kind: ir.Type) -> ir.Value:
        """Return a Python number or a value in this type. One number is repeated in all lanes of a vector."""
        element = _element(kind)
        if not isinstance(value, Value):
            emitted = element(float(value) if element == DOUBLE else int(value))
        elif value.emitted.type == INT64 and element != INT64:
            emitted = self.builder.trunc(value.emitted, element)
        else:
            emitted = value.emitted
        if emitted.type == kind:
            return emitted
        first_lane = self.builder.insert_element(kind(ir.Undefined), emitted, INT32(0))
        return self.builder.shuffle_vector(first_lane, first_lane, ir.VectorType(INT32, kind.count)(None))

    def alike(self, *values: Any) -> list[ir.Value]:
        """Return the values in one type, which is that of a vector if there is one among them."""
        kinds = [value.emitted.type for value in values if isinstance(value, Value)]
        kind = next((each for each in kinds if isinstance(each, ir.VectorType)), kinds[0])
        return [self.as_type(value, kind) for value in values]

    def where(self, test: Value, if_true: Any, if_false: Any) -> Value:
        return Value(self, self.builder.select(test.emitted, *self.alike(if_true, if_false)))

    def clip(self, value: Value, low: Any, high: Any) -> Value:
        """Return the value clipped to `low` and `high`.

        NaN becomes `low`, so that the result is safe as an index.
        """
        value = self.where(value > low, value, low)
        return self.where(value < high, value, high)

    def as_bits(self, tests: Value) -> Value:
        """Return a vector of truth values as an integer, with a bit for each lane."""
        bits = self.builder.bitcast(tests.emitted, ir.IntType(tests.emitted.type.count))
        return Value(self, bits).cast("zext", INT64)

    def call(self, intrinsic: str, *values: Any) -> Value:
        """Call one of LLVM's functions of doubles, such as `sqrt` or `fmuladd`."""
        operands = self.alike(*values)
        kind = operands[0].type
        name = f"llvm.{intrinsic}.v{kind.count}f64" if kind == self.vector else f"llvm.{intrinsic}.f64"
        module = self.builder.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(kind, [kind] * len(operands)), name)
        return Value(self, self.builder.call(module.globals[name], operands))

    def call_kernel(self, address: Value, arguments: Array) -> None:
        callee = self.builder.inttoptr(address.emitted, self.builder.function.function_type.as_pointer())
        self.builder.call(callee, [self.workspace.address, arguments.address])

    def when(self, test: Value) -> Any:
        return self.builder.if_then(test.emitted)

    def either(self, test: Value) -> Any:
        """Emit an if/else. Use it as `with code.either(test) as (then, otherwise)`, and enter each in turn."""
        return self.builder.if_else(test.emitted)

    @contextmanager
    def as_long_as(self, test: Callable[[], Value]) -> Iterator[None]:
        head, body, end = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(head)
        self.builder.position_at_end(head)
        self.builder.cbranch(test().emitted, body, end)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(head)
        self.builder.position_at_end(end)

    @contextmanager
    def loop(self, stop: Any, start: Any = 0, step: Any = 1) -> Iterator[Value]:
        index = Variable(self, INT64, start)
        with self.as_long_as(lambda: index.value < stop):
            yield index.value
            index.value += step

    @contextmanager
    def lanes_where(self, tests: Value) -> Iterator[Value]:
        """Loop over the lanes in which a vector of truth values is true."""
        left = Variable(self, INT64, self.as_bits(tests))
        with self.as_long_as(lambda: left.value > 0):
            yield left.value.lowest_bit()
            left.value &= left.value - 1


Kernel = Callable[..., None]
"""A function that emits a kernel's instructions into the `Code` that is its first argument.

The annotations of its other parameters say how each is passed.
"""


class Doubles(Array):
    element = DOUBLE


class Ints(Array):
    element = INT32


class Longs(Array):
    element = INT64


class Bytes(Array):
    element = BYTE
