"""Behaviour cloning: fit a network to an expert's episodes, and play it.

To clone a run instead, write its episodes with `jvec collect RUN --out data.npz`.
"""

import tempfile
from pathlib import Path

import flax.linen as nn
import jax
import optax

import jvec
from jvec.learn import datasets, replay

env = jvec.make("CartPole-v1")


def expert(key, obs):
    return 0.1 * obs[0] + 0.3 * obs[1] + 3 * obs[2] + obs[3] > 0


with tempfile.TemporaryDirectory() as folder:
    datasets.save(datasets.collect(env, expert, range(20)), path := Path(folder, "data.npz"))
    data = datasets.load(path)

network = nn.Sequential([nn.Dense(32), nn.tanh, nn.Dense(2)])
optimiser, buffer = optax.adam(1e-2), data.as_buffer()


def loss(params, batch):
    logits = network.apply(params, batch.obs)
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch.action.astype(int)).mean()


def update(carry, key):
    params, state = carry
    steps, state = optimiser.update(jax.grad(loss)(params, replay.sample(buffer, key, 256)), state)
    return (optax.apply_updates(params, steps), state), None


params = network.init(jax.random.key(0), data.observations[0])
keys = jax.random.split(jax.random.key(1), 2000)
(params, _), _ = jax.lax.scan(update, (params, optimiser.init(params)), keys)

clone = jvec.evaluate(env, lambda key, obs: network.apply(params, obs).argmax(), range(100, 200))
print(f"{data}, with a mean return of {data.returns.mean():.0f}")
print(f"the clone: {clone.summary()}")
assert clone.returns.mean() > 400
