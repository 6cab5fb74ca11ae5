"""Seeded random programs whose results are exact, for a test and for tools/fuzz_kernel.py.

Floats are multiplied and summed only as small whole numbers, so neither the order of a sum nor a
fused multiply-add can change a result.
"""

import dataclasses
import functools
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jvec._core.engine.backends import one_world
from jvec._kernel import Kernel
from jvec._kernel.cpu import machine

from kernel_checks import assert_close, edge_values, narrower

SHAPES = [(), (), (3,), (2, 5), (30,), (6, 7), (5, 30), (2, 3, 4), (130,)]
LARGE_SHAPES = [(80,), (9, 10), (20, 4), (3, 5, 6)]
DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "int32", "uint32", "float32"]
WIDE_DTYPES = ["int64", "uint64", "float64"]

COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge]
BITWISE = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor]
SHIFTS = [lax.shift_left, lax.shift_right_arithmetic, lax.shift_right_logical]
ARITHMETIC = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, jnp.floor_divide, jnp.mod]
ROUNDINGS = [jnp.floor, jnp.ceil, jnp.rint, lax.round]


def small(x):
    """Floats as small whole numbers. A cast to int8 and back will not do: XLA may drop it."""
    return jnp.where(abs(x) < 128, jnp.floor(x), 3) if x.dtype.kind == "f" else x


def fit(x, like):
    return jnp.resize(x, like.shape).astype(like.dtype)


@dataclasses.dataclass
class Writer:
    """Adds random arrays to a pool, each made from earlier ones."""

    rng: np.random.Generator
    pool: list
    for_xla: bool = False  # XLA aborts on some control flow in a scatter, so spell that out
    depth: int = 0  # of control flow
    in_scatter: bool = False  # whose function cannot hold constant arrays
    scalars_only: bool = False

    def inner(self, seed, pool, **changes):
        rng = np.random.default_rng(seed)
        return dataclasses.replace(self, rng=rng, pool=pool, **{"depth": self.depth + 1} | changes)

    def write(self, count):
        ways = [self.binary] * 3 + [self.unary, self.convert, self.select]
        ways += [self.branch, self.loop] * (self.depth < 2)
        if not self.scalars_only:
            ways += [self.rearrange, self.reduce, self.read, self.update, self.multiply, self.sort]
            ways += [self.draw] + [self.scan, self.apply, self.combine] * (self.depth < 2)
        for _ in range(count):
            self.pool.append(self.choose(ways)(self.pick()))
        return self.pool[::-1]

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def dtype(self):
        return np.dtype(self.choose(DTYPES + WIDE_DTYPES * jax.config.jax_enable_x64))

    def values(self, shape, dtype):
        """Mostly small numbers, and some at the edges of the dtype."""
        numbers = self.rng.integers(-9, 30, shape) / (4 if dtype.kind == "f" else 1)
        numbers = numbers > 9 if dtype.kind == "b" else numbers
        numbers = np.asarray(numbers if dtype.kind == "f" else numbers.astype(int)).astype(dtype)
        edges = self.rng.choice(edge_values(dtype), shape)
        return np.where(self.rng.random(shape) < 0.1, edges, numbers)

    def pick(self):
        """Recent arrays are likelier, so that chains grow long."""
        return self.pool[-1 - (self.rng.geometric(0.3) - 1) % len(self.pool)]

    def like(self, x):
        kind = self.rng.integers(8)
        if kind == 0 and not self.in_scatter:
            return jnp.asarray(self.values(x.shape, x.dtype))
        if kind == 1:
            return jnp.full_like(x, np.array(self.rng.integers(-1, 3)).astype(x.dtype))
        if kind == 2 and x.ndim:
            return jnp.full_like(x, self.pick().ravel()[-1].astype(x.dtype))
        return self.pick().astype(x.dtype) if self.scalars_only else fit(self.pick(), x)

    def index(self, size, shape=()):
        """Mostly within `size`."""
        return self.like(jnp.zeros(shape, "int32")) % (size + 3) - 1

    def seed(self):
        return self.rng.integers(2**30)

    def block(self):
        """A function whose results are like its arguments. Each trace of it is the same."""
        seed, pool = self.seed(), list(self.pool)

        def function(*carried):
            inner = self.inner(seed, [*pool, *carried])
            results = inner.write(3)
            if inner.rng.random() < 0.3:  # so that some values only change places
                results[1:] = carried
            convert = (lambda x, like: x.astype(like.dtype)) if self.scalars_only else fit
            return tuple(map(convert, results, carried))

        return function

    # Elementwise operations.

    def unary(self, x):
        if x.dtype.kind == "b":
            return ~x
        if x.dtype.kind == "f":
            return self.choose([jnp.negative, jnp.abs, jnp.sign, jnp.isfinite, *ROUNDINGS])(x)
        return self.choose([jnp.negative, jnp.abs, jnp.sign, jnp.invert, lax.population_count])(x)

    def binary(self, x):
        x, y = (x, self.like(x))[:: self.choose([1, -1])]
        options = [lax.max, lax.min, self.choose(COMPARISONS)]
        if x.dtype.kind == "f":
            options += [lambda x, y: small(x) * small(y) - x, lambda x, y: small(x) + y, lax.rem]
        else:
            options += BITWISE + (ARITHMETIC + SHIFTS) * (x.dtype.kind != "b")
        return self.choose(options)(x, y)

    def convert(self, x):
        dtype = self.dtype()
        if {x.dtype.kind, dtype.kind} <= set("iu") and x.dtype.itemsize >= dtype.itemsize:
            parts = lax.bitcast_convert_type(x, dtype)
            return x.astype(dtype) if self.scalars_only else parts.ravel()[:150]
        return x.astype(dtype)

    def select(self, x):
        y, z = self.like(x), self.like(x)
        return jnp.where(y < z, x, z) if self.rng.random() < 0.7 else jnp.clip(x, y, z)

    # Operations on arrays.

    def with_axis(self, x):
        x = jnp.atleast_1d(x)
        return x, int(self.rng.integers(x.ndim))

    def rearrange(self, x):
        x, axis = self.with_axis(x)
        padding = [tuple(map(int, self.rng.integers((0, -1, 0), (3, 2, 2)))) for _ in x.shape]
        result = self.choose(
            [
                lambda: jnp.resize(jnp.flip(x.T), self.choose(SHAPES)),
                lambda: jnp.concatenate([x.ravel()[:40], self.like(x).ravel()[::2]]),
                lambda: jnp.roll(x, self.index(x.shape[axis]), axis),
                lambda: lax.pad(x, self.like(x.ravel()[0]), [(a + 1, *b) for a, *b in padding]),
                lambda: jnp.stack([x, self.like(x)], axis),
                lambda: jnp.broadcast_to(x.ravel()[:7, None], (min(x.size, 7), 6)),
            ]
        )()
        return result if result.size <= 150 else result.ravel()[:150]

    def reduce(self, x):
        x, axis = self.with_axis(x)
        if self.rng.random() < 0.3:
            return self.choose([jnp.argmax, jnp.argmin, jnp.any, jnp.all])(x, axis)
        if x.dtype.kind != "b" and self.rng.random() < 0.3:
            running = self.choose([lax.cumsum, lax.cummax, lax.cummin])
            return running(small(x), axis, reverse=self.choose([False, True]))
        options = [jnp.sum, jnp.min, jnp.max] + [jnp.prod] * (x.dtype.kind != "f")
        return self.choose(options)(small(x), self.choose([axis, None]))

    def read(self, x):
        x, axis = self.with_axis(x)
        if self.rng.random() < 0.3:
            sizes = [self.rng.integers(1, length + 1) for length in x.shape]
            return lax.dynamic_slice(x, [self.index(length) for length in x.shape], sizes)
        where = self.index(x.shape[axis], self.choose([(), (3,), (30,)]))
        return jnp.take(x, where, axis, mode=self.choose(["clip", "fill"])).ravel()[:99]

    def update(self, x):
        mode, name = self.choose(["clip", "drop"]), self.choose(["set", "add", "min", "max", "box"])
        if name == "box":
            box = self.like(x)[tuple(slice(self.rng.integers(1, n + 1)) for n in x.shape)]
            return lax.dynamic_update_slice(x, box, [self.index(n) for n in x.shape])
        x, axis = self.with_axis(small(x))
        where = self.index(x.shape[axis], () if name == "set" else (3,))  # repeats have no order
        places = x.at[(slice(None),) * axis + (where,)]
        name = "max" if name == "add" and x.dtype.kind == "b" else name
        return getattr(places, name)(small(self.like(places.get())), mode=mode)

    def multiply(self, x):
        x = jnp.atleast_1d(x)
        y = self.like(jnp.zeros((x.shape[-1], *self.choose([(), (3,)])), x.dtype))
        return (small(x) @ small(y)).ravel()[:150]

    def sort(self, x):
        x = jnp.resize(x, self.choose([(2,), (9,), (3, 5), (30, 2)]))
        if x.dtype.kind in "iu" and self.rng.random() < 0.3:
            return lax.top_k(x, 2)[self.rng.integers(2)]
        return self.choose([jnp.sort, jnp.argsort])(x, descending=self.choose([False, True]))

    def draw(self, x):
        key = jax.random.key(x.ravel()[0].astype("uint32"))
        return jax.random.bits(key, self.choose(SHAPES[:5]), "uint32")

    # Control flow.

    def branch(self, x):
        blocks = [self.block() for _ in range(self.rng.integers(2, 4))]
        if len(blocks) == 2:
            return lax.cond(self.index(3) == 0, *blocks, x)[0]
        return lax.switch(self.index(3), blocks, x)[0]

    def loop(self, x):
        trips, block = self.choose([self.index(2), 3]), self.block()

        def body(i, carried):
            return block(carried[0] + i.astype(carried[0].dtype), *carried[1:])

        start = x.astype("int32"), self.pick()
        return lax.fori_loop(0, trips, body, start)[self.rng.integers(2)]

    def scan(self, x):
        rows = self.like(jnp.zeros((self.choose([2, 40]), 2), self.dtype()))
        results = lax.scan(self.block(), x, rows, reverse=self.choose([False, True]))
        return results[self.rng.integers(2)]

    def apply(self, x):
        """A scatter whose function has control flow."""
        seed, is_scalar = self.seed(), self.rng.random() < 0.8

        def function(element):
            inner = self.inner(seed, [element], depth=1, in_scatter=True, scalars_only=is_scalar)
            inner.write(1)
            return fit(inner.choose([inner.branch, inner.loop])(inner.pick()), element)

        x = jnp.resize(x, self.choose([(3,), (2, 5), (30,)]))
        rows = self.index(len(x), (self.rng.integers(1, 3),))
        if not self.for_xla:
            return x.at[rows].apply(function)
        return lax.scan(lambda x, i: (x.at[i].set(jnp.vectorize(function)(x[i])), None), x, rows)[0]

    def combine(self, x):
        """A reduction whose function has control flow. Any order of terms gives one result."""
        x, zero = jnp.resize(x, self.choose(SHAPES[2:6])).astype("uint32"), np.uint32(0)
        function = self.choose([greater, gcd, add_by_carries, xor_three_ways])
        on_arrays, is_windowed = jnp.vectorize(function), self.rng.random() < 0.3
        if self.for_xla and is_windowed:
            return on_arrays(x[:-1], x[1:])
        if self.for_xla:
            return lax.scan(lambda total, row: (on_arrays(total, row), None), x[0], x[1:])[0]
        if is_windowed:
            return lax.reduce_window(x, zero, function, (2, 1)[: x.ndim], (1,) * x.ndim, "VALID")
        return lax.reduce(x, zero, function, (0,))


class Editor(Writer):
    """Keeps versions of one large array. A kernel writes them in place wherever it can."""

    def write(self, count):
        ways = [self.edit] * 4 + [self.either] * 2 + [self.look, self.shift]
        ways += [self.edit_if, self.edit_repeatedly, self.edit_and_keep] * (self.depth < 2)
        for _ in range(count):
            self.pool.append(self.choose(ways)(self.pick()))
        return self.pool[::-1]

    def like(self, x):
        """Mostly read from a few elements, so that the version need not exist whole."""
        source, kind = self.pick().ravel(), self.rng.integers(6)
        if kind == 0:
            return jnp.asarray(self.values(x.shape, x.dtype))
        if kind == 1:
            return fit(source * 3 if x.ndim else source.sum(), x)
        places = self.rng.integers(source.size, size=x.shape)
        places = places + source[self.rng.integers(source.size)].astype("int32") * (kind > 2)
        return (source[places % source.size] + self.rng.integers(9).astype("int8")).astype(x.dtype)

    def edit(self, x):
        kind, row = self.rng.integers(6), x.ravel()
        if kind == 0:  # at known places
            places = self.rng.choice(x.size, self.choose([1, 3, 9]), replace=False)
        elif kind == 1:
            return self.update(x)
        else:
            places = self.index(x.size, self.choose([(), (), (), (3,), (12,)]))
        name = self.choose(["add", "max"] + ["set"] * 4 * bool(kind == 0 or not places.ndim))
        new = getattr(row.at[places], name)(self.like(row[places]), mode="drop")
        return new.reshape(x.shape)

    def either(self, x):
        return jnp.where(self.index(2) > 0, *(x, self.pick())[:: self.choose([1, -1])])

    def look(self, x):
        padded = jnp.pad(self.pick().T, 2).ravel()
        seen = lax.dynamic_slice(padded, [self.index(padded.size)], [self.choose([1, 5, 26])])
        return x.at[(0,) * x.ndim].add(seen.sum(dtype=x.dtype))

    def shift(self, x):
        moves = [x + self.pick(), jnp.roll(x, 1), jnp.cumsum(x, -1, x.dtype), jnp.zeros_like(x)]
        return self.choose(moves)

    def edit_if(self, x):
        blocks = [self.block() for _ in range(self.rng.integers(1, 3))]
        blocks.insert(self.rng.integers(2), self.choose([self.block(), lambda x: (x,)]))
        if len(blocks) == 2:
            return lax.cond(self.index(3) == 0, *blocks, x)[0]
        return lax.switch(self.index(3), blocks, x)[0]

    def edit_repeatedly(self, x):
        trips, block = self.choose([self.index(2), 2, 30]), self.block()

        def body(i, carried):
            return block(carried[0].ravel().at[i].add(1).reshape(x.shape), carried[1])

        return lax.fori_loop(0, trips, body, (x, self.pick()))[self.rng.integers(2)]

    def edit_and_keep(self, x):
        block = self.block()
        last, kept = lax.scan(lambda x, _: (*block(x), x.ravel()[7]), x, length=x.size)
        return last + kept.reshape(x.shape)


def greater(a, b):
    return lax.cond(a > b, lambda: a, lambda: b)


def gcd(a, b):
    return lax.while_loop(lambda c: c[1] != 0, lambda c: (c[1], lax.rem(*c)), (a, b))[0]


def add_by_carries(a, b):
    def carry(pair):
        return pair[0] ^ pair[1], (pair[0] & pair[1]) << 1

    return lax.while_loop(lambda pair: pair[1] != 0, carry, (a, b))[0]


def xor_three_ways(a, b):
    ways = [lambda: a ^ b, lambda: (a | b) - (a & b), lambda: (a & ~b) | (b & ~a)]
    return lax.switch((a % 3).astype("int32"), ways)


def check(seed, operations=10):
    """Run one program in a kernel and in XLA, for a few steps over a batch of worlds.

    An odd seed edits a large array.
    """
    with jax.enable_x64(seed % 4 == 0):
        inputs = Writer(np.random.default_rng([seed, 0]), [])
        worlds, length = int(inputs.rng.integers(1, 40)), int(inputs.rng.integers(1, 4))
        kind = Editor if seed % 2 else Writer
        large = inputs.choose(LARGE_SHAPES), np.dtype(inputs.choose(["int8", "int16", "int32"]))
        shared, fixed, *carry = (
            inputs.values(batch + large[0], large[1])
            if kind is Editor
            else inputs.values((*batch, *inputs.choose(SHAPES)), inputs.dtype())
            for batch in [(), (worlds,), (worlds,), (worlds,)]
        )

        def step(shared, fixed, carry, for_xla=False):
            writer = kind(np.random.default_rng([seed, 1]), [shared, fixed, *carry], for_xla)
            results = writer.write(operations)
            if kind is Editor:  # a version that is kept could not be overwritten
                return results[:4:3], [writer.like(jnp.zeros(3)), results[: writer.rng.integers(2)]]
            return list(map(fit, results[::3], carry)), results[:operations]

        @jax.jit
        def in_xla(shared, fixed, carry):
            batched = jax.vmap(functools.partial(step, shared, for_xla=True))
            return lax.scan(lambda carry, _: batched(fixed, carry), carry, length=length)

        kernel = Kernel(step, "scan", one_world(shared, 0), *one_world((fixed, carry), 1))
        expected = in_xla(shared, fixed, carry)
        zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), expected)
        in_kernel = jax.jit(lambda zeros, *x: kernel.instead_of(zeros, (worlds,), *x, length))
        target = inputs.choose([machine.host(), machine.host(), narrower(8), narrower(4)])
        with mock.patch.object(machine, "host", return_value=target):
            assert_close(in_kernel(zeros, shared, fixed, carry), expected)
