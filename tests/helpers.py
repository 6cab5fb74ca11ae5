"""Small environments whose right answers are plain to see, and comparisons of pytrees."""

import jax
import jax.numpy as jnp
import numpy as np

import jvec
from jvec._cli.bench.verifying import FAMILIES


class Counter(jvec.Env):
    """Observes the steps since reset, and pays 1 a step."""

    max_steps: int | None = 3

    @property
    def action_space(self):
        return jvec.Discrete(2)

    def reset(self, key):
        return jnp.int32(0)

    def step(self, key, world, action):
        return world + 1, 1.0, False

    def observe(self, world):
        return world


class Walk(jvec.Env):
    """A noisy walk in three dimensions, from a uniform start. It shows its last noise."""

    max_steps: int | None = 5
    scale: float = 1.0
    fence: float = 2.0

    @property
    def action_space(self):
        return jvec.Box(-1, 1, (3,))

    def reset(self, key):
        start = jax.random.uniform(key, (3,), jnp.float32)
        return {"position": start, "noise": jnp.zeros(3, jnp.float32)}

    def step(self, key, world, action):
        noise = jvec.random.uniform(key, 3, jnp.float32)
        position = world["position"] + self.scale * action + 0.1 * noise
        return {"position": position, "noise": noise}, position.sum(), position[0] > self.fence

    def observe(self, world):
        return world

    def info(self, world):
        return {"height": world["position"][2]}


class Squad(jvec.Env):
    """Unlike groups. Scout `i` dies on step `i + 1` and says so only then; the boss on step 4.

    The world sums the actions that it is given. Every agent is paid 1 a step, dead or alive.
    """

    max_steps: int | None = 10

    @property
    def action_space(self):
        return {
            "boss": {"aim": jvec.Box(-1, 1, (2,)), "push": jvec.Box(1, 2, ())},
            "scouts": jvec.Discrete(3, (3,)),
        }

    def reset(self, key):
        return {
            "t": jnp.int32(0),
            "moves": jnp.zeros(3, jnp.int32),
            "aim": jnp.zeros(2, jnp.float32),
        }

    def step(self, key, world, action):
        t = world["t"] + 1
        world = {
            "t": t,
            "moves": world["moves"] + action["scouts"],
            "aim": world["aim"] + action["boss"]["aim"],
        }
        reward = {"boss": 1.0, "scouts": jnp.ones(3)}
        return world, reward, {"boss": t == 4, "scouts": t == jnp.arange(1, 4)}

    def observe(self, world):
        return {"boss": (world["aim"], world["t"]), "scouts": world["moves"]}

    def action_mask(self, world):
        return {"boss": {"aim": None, "push": None}, "scouts": ~jnp.eye(3, dtype=bool)}


class CountingPolicy(jvec.Policy):
    """Always chooses 0. Its memory counts its calls, and its extras show the count."""

    def act(self, key, obs, memory):
        return 0, memory + 1, memory


def one_id_for_each_class(*, mujoco=True):
    """For costly checks. Ids of one class differ in their default options alone.

    A few tasks with physics stand for the others, which share their engine and base classes.
    """
    ids = [id for id in jvec.list_envs() if not has_physics(id)] + ["Pusher-v5", *FAMILIES]
    ids += ["dm_control/ball_in_cup-catch-v0", "Playground/Go1JoystickFlatTerrain-v0"]
    chosen = {type(jvec.make(id)): id for id in ids}.values()
    return [id for id in chosen if mujoco or not has_physics(id)]


def has_physics(id):
    return id.endswith("-v5") or id.startswith(("dm_control/", "Playground/"))


def constant(action):
    return lambda key, obs: action


def play(env, length, batch_shape=None, policy=None, key=0, memory=None, **options):
    """The trajectory from a fresh reset, by default under random actions."""
    state = jvec.reset(env, key, batch_shape, memory=memory)
    return jvec.rollout(env, policy or jvec.random_policy(env), state, length, **options)[1]


def index(tree, where):
    return jax.tree.map(lambda x: np.asarray(x)[where], tree)


def assert_same(got, expected, tolerance=1e-5):
    """Equal structure, shapes and dtypes; equal integers and flags; floats equal to rounding."""
    assert jax.tree.structure(got) == jax.tree.structure(expected)
    for (path, a), b in zip(jax.tree.leaves_with_path(got), jax.tree.leaves(expected), strict=True):
        a, b, where = np.asarray(a), np.asarray(b), jax.tree_util.keystr(path)
        if a.dtype.kind == "f":
            np.testing.assert_allclose(a, b, tolerance, tolerance, err_msg=where, strict=True)
        else:
            np.testing.assert_array_equal(a, b, err_msg=where, strict=True)


def count_compiles():
    """A list that gains an entry for every program that XLA compiles from now on."""
    _COMPILES.clear()
    return _COMPILES


_COMPILES = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, **details: _COMPILES.append(details) if "backend_compile" in event else None
)


class Relay(jvec.Env):
    """Two take turns for four steps, and see nothing. A move of 1 is paid on the other's turn."""

    @property
    def action_space(self):
        return jvec.Discrete(2, 2)

    def reset(self, key):
        return {"t": jnp.int32(0), "last": jnp.int32(0)}

    def acting(self, world):
        return jnp.arange(2) == world["t"] % 2

    def step(self, key, world, action):
        reward = jnp.where(self.acting(world), 0.0, world["last"])
        return {"t": world["t"] + 1, "last": action.sum(dtype=jnp.int32)}, reward, world["t"] == 3

    def observe(self, world):
        return jnp.ones((2, 1), jnp.float32)
