"""Each world's random keys.

The user's key is hashed once, at reset. Every later key is that value plus an offset for the
episode, the step and the purpose, so the only hash in a step is the one inside each draw.
Threefry gives unrelated outputs for keys that differ in any bit, so offsets are enough.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jvec.random import threefry

RESET, STEP, POLICY = (np.uint32(quarter << 30) for quarter in range(3))  # added to the high word

# 2**62 over the golden ratio, made odd: its multiples stay as far as they can from one another
# and from the three offsets above, and repeat only after 2**64 episodes.
_STRIDE_HIGH, _STRIDE_LOW = np.uint32(0x278DDE6E), np.uint32(0x5FD29F05)
# No split or fold_in of the user's key hashes this counter: theirs have a high word of zero.
_SALT = np.uint32(0x6A766563), np.uint32(0)


class Streams(struct.PyTreeNode):
    """The 64-bit base of the current episode's keys, as two uint32 words."""

    high: Array
    low: Array

    @classmethod
    def from_key(cls, key: Array) -> "Streams":
        words = list(jax.random.key_data(key))  # two, or four for JAX's other generators
        return cls(*threefry(*(*words, *_SALT)[:4]))

    def branch(self, key: Array) -> "Streams":
        """Unrelated streams, which depend on these and on `key`."""
        other = Streams.from_key(key)
        return Streams(*threefry(other.high, other.low, self.high, self.low))

    def key(self, purpose: np.uint32, t: Any = 0) -> Array:
        """An ordinary JAX key for `purpose` at step `t` of this episode."""
        words = jnp.stack([self.high + purpose, self.low + jnp.asarray(t).astype(jnp.uint32)])
        return jax.random.wrap_key_data(words, impl="threefry2x32")

    @property
    def next_low(self) -> Array:
        """The next episode's low word. One does not come round again for 2**32 episodes."""
        return self.low + _STRIDE_LOW

    def advance(self, where: ArrayLike) -> "Streams":
        """Move to the next episode's base if `where` is true."""
        low = self.low + jnp.where(where, _STRIDE_LOW, np.uint32(0))
        return Streams(
            self.high + jnp.where(where, _STRIDE_HIGH, np.uint32(0)) + (low < self.low), low
        )
