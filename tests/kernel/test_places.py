"""A few writes to a large array touch nothing else of it. Random programs check the results."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jvec
from jvec._kernel import places, verify
from jvec._kernel.codegen import step

from helpers import Counter, assert_same, play
from kernel_checks import assert_agrees

SIZE = 997


def bump(cells, at):
    return cells.at[at % SIZE].add(cells[(at + 1) % SIZE] + 1)


CHANGES = {
    "a chain": lambda x, i: bump(bump(x, i), 5 * i).at[7].add(x[3]),
    "a select": lambda x, i: jnp.where(i % 2 == 0, bump(bump(x, i), x[i % SIZE]), bump(x, 2)),
    "branches": lambda x, i: lax.switch(
        i % 3, [lambda: bump(x, i), lambda: x, lambda: bump(x, 9 * i)]
    ),
    "a loop": lambda x, i: lax.fori_loop(0, i % 4, lambda j, x: bump(x, i * j), x),
    "counted loops": lambda x, i: lax.fori_loop(
        0, 60, lambda _, x: lax.fori_loop(0, 60, lambda j, x: x.at[i + j].add(1), x), x
    ),
    "a padded read": lambda x, i: bump(x, lax.dynamic_slice(jnp.pad(x, 3), [i], [5]).sum()),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_step_neither_copies_nor_sweeps_the_state(name, tmp_path, monkeypatch):
    class Field(Counter):
        def reset(self, key):
            return jvec.random.randint(key, SIZE, 0, 9)

        def step(self, key, world, action):
            return CHANGES[name](world, jvec.random.randint(key, (), 0, 900)), 1.0, False

        def observe(self, world):
            return world[:9]

    monkeypatch.setenv("JVEC_CACHE", "off")
    monkeypatch.setenv("JVEC_DUMP", str(tmp_path))
    got = play(Field(), 7, 11, backend="kernel")
    assert_same(got, play(Field(), 7, 11, backend="xla"), 0)
    (schedule,) = (path.read_text() for path in tmp_path.glob("*/3-schedule*"))
    assert not re.search(f"^  sweep {SIZE}", schedule, re.M)
    changes = re.findall(rf"\[{SIZE}\] = (?:put|blend|variable) .*", schedule)
    assert changes
    assert all("# in %" in line for line in changes)
    assert not any("llvm.memcpy" in path.read_text() for path in tmp_path.glob("*/*.ll"))


def keeps_both_versions(x, i):
    changed = bump(x, i)
    return x[changed.argmax()], changed


def test_the_verifier_notices_a_row_that_is_overwritten_too_soon(monkeypatch):
    def function(x, i):
        return keeps_both_versions(x[::-1] + 1, i)

    inputs = np.arange(3 * SIZE, dtype=np.int32).reshape(3, SIZE), np.int32([0, 5, 996])
    monkeypatch.setenv("JVEC_CACHE", "off")
    assert_agrees(function, *inputs)
    monkeypatch.setattr(places._Timeline, "may_overwrite", lambda *_: True)
    jax.clear_caches()
    with pytest.raises(verify.InvalidIR, match="after it was overwritten"):
        assert_agrees(function, *inputs)


def test_rows_take_the_memory_of_those_that_are_no_longer_read(monkeypatch):
    def smooth(x):
        for _ in range(40):
            x = x + jnp.roll(x, 1)
        return x

    found = []
    monkeypatch.setenv("JVEC_CACHE", "off")
    monkeypatch.setattr(step, "check_places", lambda *arguments: found.append(arguments[1]))
    assert_agrees(smooth, np.arange(3 * SIZE, dtype=np.int32).reshape(3, SIZE))
    assert len(found[0].owners) == 38
    assert len(set(found[0].owners.values())) == 2
