"""What the tests of the stateful views share."""

import copy

import jax
import jax.numpy as jnp
import numpy as np

import jvec


class Fuse(jvec.Env):
    """A noisy climb that ends both ways, with nested observations, diagnostics and a mask."""

    max_steps: int | None = 3
    top: float = 2.5

    @property
    def action_space(self):
        return jvec.Discrete(3)

    @property
    def observation_space(self):
        return {"height": jvec.Box(0, np.inf, 1), "last": jvec.Discrete(3)}

    def reset(self, key):
        return {"height": jvec.random.uniform(key, 1), "last": jnp.int32(0)}

    def step(self, key, world, action):
        height = world["height"] + 0.5 * action + jvec.random.uniform(key, 1, maxval=0.25)
        return {"height": height, "last": action}, height[0], height[0] > self.top

    def observe(self, world):
        return world

    def info(self, world):
        return {"gauges": {"height": world["height"][0]}}

    def action_mask(self, world):
        return jnp.arange(3) != world["last"]

    def render(self, world):
        return np.full((2, 2, 3), world["last"], np.uint8)


def assert_alike(got, expected):
    """Equal nested results, to rounding, with the same types, shapes and dtypes."""
    if isinstance(expected, dict):
        assert got.keys() == expected.keys()
        got, expected = [got[name] for name in expected], list(expected.values())
    assert type(got) is type(expected)
    if isinstance(expected, list | tuple) or getattr(expected, "dtype", None) == np.dtype(object):
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
    elif expected is not None:
        np.testing.assert_allclose(got, expected, 1e-5, 1e-6, strict=True)


def scribble(result):
    """Overwrite every array in `result`, and return what it held. None may overlap another."""
    kept = copy.deepcopy(result)
    for array, original in zip(_arrays(result), _arrays(kept), strict=True):
        np.testing.assert_array_equal(array, original)
        array[...] = array == 0
    return kept


def _arrays(tree):
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, np.ndarray):
            yield from _arrays(list(leaf)) if leaf.dtype == object else [leaf]
