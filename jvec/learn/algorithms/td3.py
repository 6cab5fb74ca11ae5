"""Twin delayed deep deterministic policy gradient."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jvec import parameter
from jvec.extend import MAX_COUNT
from jvec.learn.algorithms.actor_critic import (
    CRITICS,
    actor_and_critics,
    draw_noise,
    twin_critic_loss,
)
from jvec.learn.algorithms.off_policy import OffPolicy, follow
from jvec.learn.algorithms.state import OffPolicyState, Sample
from jvec.learn.networks import Apply, Gaussian, Group, Joint
from jvec.learn.networks.distributions import UniformAtFirst
from jvec.learn.networks.models import Towers
from jvec.typing import Metrics, Params


class TD3(OffPolicy, kw_only=True):
    """Twin delayed DDPG (TD3). Noise is in units where the action's box is scaled to -1 to 1."""

    exploration_noise: float = parameter(0.1, at_least=0)
    """The standard deviation of the noise on actions that are played."""
    target_noise: float = parameter(0.2, at_least=0)
    """The standard deviation of the noise on a target's next action."""
    target_noise_clip: float = parameter(0.5, at_least=0)
    """The largest magnitude of the noise on a target's next action."""
    policy_delay: int = parameter(2, at_least=1, at_most=MAX_COUNT, static=True)
    """Critic updates for each update of the actor and the target networks."""

    def make_model(self, group: Group) -> Towers:
        return actor_and_critics(self, group, is_random=False)

    def explore(self, policy: Joint, progress: Array) -> UniformAtFirst:
        log_std = jnp.log(self.exploration_noise)
        noisy = Joint([Gaussian(x, jnp.full_like(x, log_std)) for x in policy.mode()])
        return UniformAtFirst(noisy, self.is_warming_up(progress))

    def gradient_step(
        self, state: OffPolicyState, batch: Sample, group: Group, key: Array, count: Array
    ) -> tuple[OffPolicyState, Metrics]:
        def disturb(action: Array, noise: Array) -> Array:
            most = self.target_noise_clip
            return (action + (self.target_noise * noise).clip(-most, most)).clip(-1, 1)

        later, _ = group.apply(state.targets, state.moments, batch.next_seen)
        action = jax.tree.map(disturb, later.policy.mode(), draw_noise(key, batch))
        values, _ = group.apply(state.targets, state.moments, batch.next_seen, action=action)
        batch = batch.replace(target=batch.reward + batch.discount * jnp.minimum(*values.value))
        state, critics = self.descend(self.critic_loss, state, batch, group, "critics")

        @jax.jit  # it is traced for its shapes first
        def move_actor() -> tuple[Any, Metrics]:
            after, metrics = self.descend(self.actor_loss, state, batch, group, "actor")
            targets = follow(after.targets, after.params, self.tau)
            # The update's means count the steps that are skipped.
            metrics = {name: self.policy_delay * batch.mean(x) for name, x in metrics.items()}
            return (after.params["actor"], after.optimiser["actor"], targets), metrics

        kept = state.params["actor"], state.optimiser["actor"], state.targets
        skipped = kept, jax.tree.map(jnp.zeros_like, move_actor.eval_shape()[1])
        is_due = (count + 1) % self.policy_delay == 0
        (weights, optimiser, targets), actor = jax.lax.cond(is_due, move_actor, lambda: skipped)
        state = state.replace(params=state.params | {"actor": weights}, targets=targets)
        state = state.replace(optimiser=state.optimiser | {"actor": optimiser})
        return state, actor | critics | {
            "loss": critics["loss"] + actor["loss"],
            "critic_loss": critics["loss"],
            "actor_loss": actor["loss"],
        }

    def critic_loss(self, params: Params, sample: Sample, apply: Apply) -> tuple[Array, Metrics]:
        """The critics' loss on one transition, and its metrics."""
        return twin_critic_loss(apply(params, sample.obs, sample.action).value, sample)

    def actor_loss(self, params: Params, sample: Sample, apply: Apply) -> tuple[Array, Metrics]:
        """The actor's loss on one transition, and its metrics."""
        action = apply(params, sample.obs).policy.mode()
        return -apply(params, sample.obs, action).value[0], {}

    def _parts(self) -> dict[str, Any]:
        return {"actor": "actor", "critics": CRITICS}
