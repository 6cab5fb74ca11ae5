"""From a vector of lanes for each element, to a row of elements for each world."""

from jvec._kernel.codegen.llvm import Function, indices

OVERREAD = 3  # vectors that may be read, though never used, past the last element
_ONE_SHUFFLE = 8  # elements; the shuffles that LLVM makes of one grow with the square


def store_rows(code: Function, rows: str, lanes: str, size: int, itemsize: int) -> None:
    """Write a whole block's rows of `size` elements, and not a byte beyond them."""
    module, width = code.module, code.module.width
    if size <= _ONE_SHUFFLE:
        vector = f"<{size * width} x i{8 * itemsize}>"
        code.do(f"store {vector} {_interleave(code, lanes, size, itemsize)}, ptr {rows}, align 1")
        return
    name = f"rows_{size}_{itemsize}"
    if name not in module.functions:
        function = module.define(name, "ptr noalias %rows, ptr noalias %lanes")
        span = width * max(4 // itemsize, 1)  # elements that make a square of words
        if size >= span:
            with function.count(0, size - span + 1, span) as first:
                _store_columns(function, first, span, size, itemsize)
        if rest := size % span:  # overlap the last square, as odd sizes are slow to store
            rest = min(1 << (rest - 1).bit_length(), size)
            _store_columns(function, size - rest, rest, size, itemsize)
    code.call("void", name, f"ptr {rows}", f"ptr {lanes}")


def butterfly(code: Function, vector: str, columns: list[str]) -> list[str]:
    """Transpose a power of two of vectors. Each round doubles how many of a row are adjacent."""
    width = code.module.width
    half, zipped = len(columns) // 2, [i // 2 + width * (i % 2) for i in range(width)]
    masks = indices(zipped), indices([i + width // 2 for i in zipped])
    for _ in range(half.bit_length()):
        columns = [
            code.let(f"shufflevector {vector} {a}, {vector} {b}, {mask}")
            for a, b in zip(columns[:half], columns[half:], strict=True)
            for mask in masks
        ]
    return columns


def _interleave(code: Function, lanes: str, size: int, itemsize: int) -> str:
    width = code.module.width
    vector = f"<{size * width} x i{8 * itemsize}>"
    value = code.let(f"load {vector}, ptr {lanes}, align 1")
    order = [element * width + lane for lane in range(width) for element in range(size)]
    return code.let(f"shufflevector {vector} {value}, {vector} poison, {indices(order)}")


def _store_columns(code: Function, first: str | int, count: int, size: int, itemsize: int) -> None:
    """Elements `first` to `first + count` of every row."""
    width, group = code.module.width, max(4 // itemsize, 1)  # narrow elements move as words
    bits, words = 8 * itemsize * group, -(-count // group)
    vector, narrow = f"<{width} x i{bits}>", f"<{width * group} x i{8 * itemsize}>"
    lanes = code.address("%lanes", first, width * itemsize)
    columns = []
    for word in range(words):
        value = _interleave(code, code.address(lanes, word, width * bits // 8), group, itemsize)
        columns.append(code.let(f"bitcast {narrow} {value} to {vector}"))
    columns += ["poison"] * ((1 << (words - 1).bit_length()) - words)
    columns = butterfly(code, vector, columns)

    rows, worlds_each = code.address("%rows", first, itemsize), width // len(columns)
    for world in range(width):
        value = code.let(f"bitcast {vector} {columns[world // worlds_each]} to {narrow}")
        start = world % worlds_each * len(columns) * group
        wanted = indices(range(start, start + count))
        row = code.let(f"shufflevector {narrow} {value}, {narrow} poison, {wanted}")
        address = code.address(rows, world, size * itemsize)
        code.do(f"store <{count} x i{8 * itemsize}> {row}, ptr {address}, align 1")
