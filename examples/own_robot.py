"""Make an environment of an MJCF robot, and search for a gait. It needs the extra `mujoco`."""

from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp

import jvec
from jvec import physics

MODEL = physics.load(Path(__file__).with_name("crawler.xml"))


class World(NamedTuple):
    qpos: jax.Array  # x, z, pitch, shoulder, elbow
    qvel: jax.Array


class Crawler(jvec.Env):
    """The reward is the distance moved along x, in metres."""

    max_steps: int | None = 200
    friction: float = jvec.parameter(1.0, above=0)  # a factor

    @property
    def action_space(self):
        return jvec.Box(*MODEL.ctrlrange.T)

    def reset(self, key):
        return World(MODEL.qpos0, 0.1 * jvec.random.normal(key, MODEL.nv))

    def step(self, key, world, action):
        data = physics.step(MODEL.scaled(friction=self.friction), *world, action, substeps=5)
        return World(data.qpos, data.qvel), data.qpos[0] - world.qpos[0], data.diverged

    def observe(self, world):
        return jnp.concatenate([world.qpos[1:], world.qvel])

    def render(self, world):
        return physics.render(MODEL, world.qpos, distance=2.6, height=0.3)


class Rhythm(jvec.Policy):
    """Each motor follows a sine wave. The memory counts steps."""

    gait: jax.Array  # rad per step, the elbow's lag, and each motor's offset

    def act(self, key, obs, memory):
        phases = self.gait[0] * memory - self.gait[1] * jnp.arange(2)
        return jnp.sin(phases) + self.gait[2:], memory + 1, None


env = Crawler()
start = jvec.reset(env, 0, memory=0)
gaits = jax.random.uniform(jax.random.key(0), (512, 4), minval=-1) * jnp.array([0.6, 3, 0.5, 0.5])
rewards = jax.vmap(lambda gait: jvec.rollout(env, Rhythm(gait), start, 200)[1].reward)(gaits)
distances = rewards.sum(1)
print(f"the best of {len(gaits)} gaits crawls {distances.max():.1f} m in 10 s")
jvec.save_gif(env, Rhythm(gaits[distances.argmax()]), start, "crawler.gif", length=20)
