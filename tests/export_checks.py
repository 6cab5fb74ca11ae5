"""What the tests of both forms of exported policy share."""

import jax
import jax.numpy as jnp
import numpy as np

import jvec
from jvec import learn


class Rover(jvec.Env):
    """A point on a plane. Its info is its position, which shows every action's effect."""

    reach: float = 3.0

    @property
    def action_space(self):
        return jvec.Box(-self.reach, self.reach / 2, (2,))

    def reset(self, key):
        return jnp.array([0.5, -1.0], jnp.float32)

    def step(self, key, world, action):
        return (world + action / 4).astype(world.dtype), 0.0, False

    def observe(self, world):
        return jnp.sin(world)

    def info(self, world):
        return {"position": world}


def turn(env):
    """Three moves, from a table, in place of a `Rover`'s box."""
    moves = np.float32([[1, 0], [0, 2], [-1, -1]])
    return jvec.wrappers.TransformAction(env, lambda x: jnp.asarray(moves)[x], jvec.Discrete(3))


def tiny(env, algorithm=learn.PPO, **options):
    if algorithm in (learn.DQN, learn.SAC, learn.TD3):
        options |= {"buffer_size": 1024}
    return algorithm(env, hidden=(4,), num_envs=4, **options)


def disturbed(learner):
    """A state whose every weight and statistic matters, made without compiling `init`."""
    rng = np.random.default_rng(0)
    state = jax.tree.map(
        lambda x: (jnp if jvec.extend.is_key(x) else np).zeros(x.shape, x.dtype),
        jax.eval_shape(learner.init, jax.random.key(0)),
    )
    drawn = {"params": jax.tree.map(lambda x: x + rng.normal(0, 0.4, x.shape), state.params)}
    if hasattr(state, "moments"):
        drawn["moments"] = jax.tree.map(lambda x: x + rng.uniform(0.5, 1, x.shape), state.moments)
    like = {name: getattr(state, name) for name in drawn}
    return state.replace(**jax.tree.map(lambda x, y: np.asarray(x, y.dtype), drawn, like))


def by_name(tree):
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(at, simple=True, separator="."): np.asarray(x) for at, x in leaves}


def assert_plays_the_bare_environment(call, inputs, learner, state, steps=4):
    """`call` moves a bare `Rover` as the policy moves the wrapped one. `inputs` are its zeros."""
    env, policy = learner.env, learner.policy(state)
    worlds = jvec.reset(env, 0, memory=learner.initial_memory)
    expected = jvec.rollout(env, policy, worlds, steps, backend="xla")[1].info["position"]
    repeats = 2 if "ActionRepeat" in jvec.extend.name_of(env) else 1
    bare, positions = Rover(), []
    world = bare.reset(None)
    for _ in range(steps * repeats):
        seen = {"obs": bare.observe(world), "global_state": bare.global_state(world)}
        inputs |= {k: np.asarray([x], inputs[k].dtype) for k, x in seen.items() if k in inputs}
        results = call(**inputs)
        inputs = {name: results.get(f"next_{name}", x) for name, x in inputs.items()}
        world, _, _ = bare.step(None, world, results["action"][0])
        positions.append(world)
    np.testing.assert_allclose(positions[repeats - 1 :: repeats], expected, atol=1e-4)


def draw_as_documented(results, entry, rng):
    """Actions from a file's outputs, by the formulas of docs/export.md."""
    out = {name.removesuffix(entry): np.asarray(x) for name, x in results.items()}
    if "probabilities" in out:
        with np.errstate(divide="ignore"):
            logits = np.log(out["probabilities"])
        return (logits + rng.gumbel(size=logits.shape)).argmax(-1)
    low, high = out["low"], out["high"]
    if "mean" in out:
        return np.clip(rng.normal(out["mean"], out["std"]), low, high)
    unsquashed = rng.normal(out["unsquashed_mean"], out["unsquashed_std"])
    return low + (high - low) * (np.tanh(unsquashed) + 1) / 2
