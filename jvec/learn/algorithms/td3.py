"""Twin delayed deep deterministic policy gradient."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec import parameter
from jvec.learn.algorithms.off_policy import Lesson, Networks, follow
from jvec.learn.algorithms.optimizers import descend
from jvec.learn.algorithms.twin_critics import TwinCritics, critic_loss, critics_of, least_value
from jvec.learn.networks.distributions import Deterministic
from jvec.learn.networks.groups import Group
from jvec.learn.networks.towers import Tower
from jvec.typing import Params, PyTree


class TD3(TwinCritics, kw_only=True):
    """TD3. Noise is in units where the action's box reaches from -1 to 1."""

    exploration_noise: float = parameter(0.1, at_least=0)
    """The deviation of the noise on actions that are played."""
    target_noise: float = parameter(0.2, at_least=0)
    """The deviation of the noise on a target's next action."""
    target_noise_clip: float = parameter(0.5, at_least=0)
    """The most that this noise can be."""
    policy_delay: int = parameter(2, at_least=1, at_most=2**31 - 1, static=True)
    """Steps of the critics for each of the actor and the target networks."""

    def _towers(self, group: Group) -> dict[str, Tower]:
        return self._towers_with(group, is_random=False)

    def _initial_networks(self, params: Params) -> Networks:
        init = self._optimiser().init
        states = {"actor": init(params["actor"]), "critics": init(critics_of(params))}
        return Networks(params, params, states)

    def _explore(self, key: Array, parts: list[Any], progress: Array) -> tuple[list[Array], None]:
        keys = jvec.random.split(key)
        choices = _with_noise(keys[1], parts, self.exploration_noise, 2)
        return self._at_first(keys[0], choices, progress), None

    def _improve(
        self, networks: Networks, lesson: Lesson
    ) -> tuple[Networks, dict[str, Array], Array]:
        (params, targets, states), batch = networks, lesson.batch
        step = functools.partial(descend, lesson.optimiser)

        later = lesson.apply("actor", targets["actor"], batch.next_obs)
        choices = _with_noise(lesson.key, later, self.target_noise, self.target_noise_clip)
        target = batch.reward + batch.discount * least_value(
            lesson, targets, batch.next_obs, choices
        )
        critics, critics_state, (metrics, errors), norm = step(
            functools.partial(critic_loss, lesson, target), critics_of(params), states["critics"]
        )

        def actor_loss(actor: Params) -> tuple[Array, Array]:
            choices = [part.mode() for part in lesson.apply("actor", actor, batch.obs)]
            loss = -batch.mean(lesson.apply("critic0", critics["critic0"], batch.obs, choices))
            return loss, loss

        def move_actor() -> tuple[Params, PyTree, Params, Array]:
            actor, state, loss, _ = step(actor_loss, params["actor"], states["actor"])
            moved = follow(targets, critics | {"actor": actor}, self.tau)
            return actor, state, moved, loss * self.policy_delay  # the mean counts skipped steps

        actor, actor_state, targets, loss = jax.lax.cond(
            (lesson.steps + 1) % self.policy_delay == 0,
            move_actor,
            lambda: (params["actor"], states["actor"], targets, jnp.zeros_like(norm)),
        )
        states = {"actor": actor_state, "critics": critics_state}
        metrics |= {
            "loss": metrics["critic_loss"] + loss,
            "actor_loss": loss,
            "gradient_norm": norm,
        }
        return Networks(critics | {"actor": actor}, targets, states), metrics, errors


def _with_noise(key: Array, parts: list[Deterministic], deviation: Any, most: Any) -> list[Array]:
    def disturb(key: Array, choice: Array) -> Array:
        noise = deviation * jvec.random.normal(key, choice.shape, choice.dtype)
        return (choice + noise.clip(-most, most)).clip(-1, 1)

    keys = jvec.random.split(key, len(parts))
    return [disturb(key, part.mode()) for key, part in zip(keys, parts, strict=True)]
