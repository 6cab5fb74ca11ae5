"""Writing LLVM's IR as text, which is many times quicker than llvmlite's builder."""

import contextlib
import functools
import itertools
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from jvec._kernel.dtypes import BOOL, DType

Operand = str | int


@functools.cache
def element_type(dtype: DType, *, in_memory: bool = False) -> str:
    if dtype.is_float:
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype is BOOL and not in_memory else f"i{8 * dtype.itemsize}"


def literal(values: np.ndarray) -> str:
    """The one element of a constant."""
    if isinstance(value := values.item(), float):  # always written as the bits of a double
        return f"0x{struct.pack('>d', value).hex()}"
    return str(int(value))


def indices(values: Sequence[int]) -> str:
    """A constant vector of i32, with its type."""
    return f"<{len(values)} x i32> <{', '.join(f'i32 {value}' for value in values)}>"


class Module:
    def __init__(
        self, width: int, library_prefix: str = "", is_interruptible: bool = False
    ) -> None:
        self.is_interruptible = is_interruptible
        self.width, self.library_prefix = width, library_prefix
        self._declarations: dict[str, None] = {}
        self._tables: dict[bytes, str] = {}
        self.functions: dict[str, Function] = {}

    def vector(self, dtype: DType, *, in_memory: bool = False) -> str:
        return f"<{self.width} x {element_type(dtype, in_memory=in_memory)}>"

    def suffix(self, dtype: DType) -> str:
        """How an intrinsic's name spells a vector."""
        return f"v{self.width}{'f' if dtype.is_float else 'i'}{8 * dtype.itemsize}"

    def declare(self, declaration: str) -> None:
        self._declarations[declaration] = None

    def table(self, values: np.ndarray) -> str:
        """The address of constant data."""
        data = values.tobytes()
        if data not in self._tables:
            name = self._tables[data] = f"@table{len(self._tables)}"
            text = "\\" + data.hex("\\")
            self.declare(f'{name} = private constant [{len(data)} x i8] c"{text}", align 8')
        return self._tables[data]

    def define(self, name: str, parameters: str, linkage: str = "internal") -> "Function":
        function = self.functions[name] = Function(self, f"{linkage} void @{name}({parameters})")
        return function

    def __str__(self) -> str:
        # Without the last attribute, LLVM halves the vectors on some of Intel's processors.
        attributes = f'attributes #0 = {{ nounwind "min-legal-vector-width"="{32 * self.width}" }}'
        return "\n".join([*self._declarations, *map(str, self.functions.values()), attributes])


class Function:
    """Its integers are i64 unless they are written out."""

    def __init__(self, module: Module, signature: str) -> None:
        self.module, self._block = module, "entry"
        self._head = [f"define {signature} #0 {{", "entry:"]
        self._lines: list[str] = []

    def declare(self, variable: str) -> None:
        """Put an instruction, such as an `alloca`, before all the code."""
        self._head.append(variable)

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {instruction}")
        return name

    def integer(self, instruction: str, a: Operand, b: Operand) -> str:
        return self.let(f"{instruction} i64 {a}, {b}")

    def minimum(self, a: Operand, b: Operand) -> str:
        return self.call("i64", "llvm.smin.i64", f"i64 {a}", f"i64 {b}")

    def address(self, base: str, offset: Operand, scale: int = 1) -> str:
        """`base + offset * scale`, in bytes."""
        return (
            self.let(f"getelementptr [{scale} x i8], ptr {base}, i64 {offset}") if offset else base
        )

    def call(self, result: str, name: str, *arguments: str) -> str:
        """Each argument begins with its type."""
        if name not in self.module.functions:
            types = (a[: a.index(">") + 1] if a[0] == "<" else a.split()[0] for a in arguments)
            self.module.declare(f"declare {result} @{name}({', '.join(types)})")
        text = f"call {result} @{name}({', '.join(arguments)})"
        if result == "void":
            self.do(text)
            return ""
        return self.let(text)

    def any(self, mask: str) -> str:
        """Whether any lane of a vector of i1 is true."""
        return self.let(f"icmp ne i{self.module.width} {self.bits(mask)}, 0")

    def bits(self, mask: str) -> str:
        width = self.module.width
        return self.let(f"bitcast <{width} x i1> {mask} to i{width}")

    def new_label(self) -> str:
        self._lines.append("")  # so that the next label differs
        return f"b{len(self._lines)}"

    def jump(self, target: str, then_begin: str) -> None:
        self.do(f"br label %{target}")
        self._begin(then_begin)

    def return_if_interrupted(self) -> None:
        """Only on a CPU, where the function has its call's `%watch`: see cpu/interrupts.py."""
        if not self.module.is_interruptible:
            return
        self.module.declare("@jvec_interrupts = external global i64")
        count = self.let("load atomic i64, ptr @jvec_interrupts monotonic, align 8")
        has_changed = self.integer("icmp ne", count, self.let("load i64, ptr %watch"))
        with (
            self.when(has_changed, is_rare=True),
            self.when(self.call("i1", "jvec_must_stop", "ptr %watch")),
        ):
            self.do("ret void")
            self._begin(self.new_label())

    @contextlib.contextmanager
    def when(self, condition: str, *, is_rare: bool = False) -> Iterator[None]:
        """If it `is_rare`, LLVM moves the code away, along with the saving of registers."""
        inside, after = self.new_label(), self.new_label()
        odds = ', !prof !{!"branch_weights", i32 1, i32 100000}' * is_rare
        self.do(f"br i1 {condition}, label %{inside}, label %{after}{odds}")
        self._begin(inside)
        yield
        self.jump(after, after)

    @contextlib.contextmanager
    def forever(self) -> Iterator[str]:
        """Yields the label after the loop, for `leave_unless`."""
        top, after = self.new_label(), self.new_label()
        self.jump(top, top)
        yield after
        self.jump(top, after)

    def leave_unless(self, condition: str, target: str) -> None:
        inside = self.new_label()
        self.do(f"br i1 {condition}, label %{inside}, label %{target}")
        self._begin(inside)

    @contextlib.contextmanager
    def count(
        self,
        start: Operand,
        stop: Operand,
        step: Operand = 1,
        carried: list[str] | None = None,
        of_type: str = "",
    ) -> Iterator[str]:
        """A loop that runs at least once.

        In its body `carried` holds the values from the turn before, which the body replaces.
        """
        before, top, after = self._block, self.new_label(), self.new_label()
        self.jump(top, top)
        place, counter, carried = len(self._lines), self.let(""), carried or []
        firsts = [("i64", start), *((of_type, value) for value in carried)]
        carried[:] = [self.let("") for _ in carried]
        yield counter
        following = self.integer("add", counter, step)
        for line, (kind, first), last in zip(itertools.count(place), firsts, [following, *carried]):
            self._lines[line] += f"phi {kind} [{first}, %{before}], [{last}, %{self._block}]"
        self.do(f"br i1 {self.integer('icmp slt', following, stop)}, label %{top}, label %{after}")
        self._begin(after)

    def _begin(self, label: str) -> None:
        self.do(f"{label}:")
        self._block = label

    def __str__(self) -> str:
        return "\n".join([*self._head, *self._lines, "ret void", "}"])
