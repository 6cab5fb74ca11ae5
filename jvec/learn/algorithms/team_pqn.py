"""PQN with value decomposition: VDN and QMIX."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec import parameter
from jvec.extend import select
from jvec.learn.algorithms.options import check_choice
from jvec.learn.algorithms.pqn import PQN
from jvec.learn.algorithms.state import Sample, TrainState
from jvec.learn.networks import Apply, Group
from jvec.learn.networks.layers import MAX_WIDTH
from jvec.typing import Metrics, Obs, Params, PyTree


class Mixer(nn.Module):
    """QMIX's network. The global state sets its weights, which are never negative."""

    width: int

    @nn.compact
    def __call__(self, values: Array, global_state: Array) -> Array:
        def from_state(size: int) -> Array:
            return nn.Dense(size)(nn.relu(nn.Dense(2 * self.width)(global_state)))

        first = abs(from_state(values.shape[-1] * self.width)).reshape(*values.shape, self.width)
        hidden = nn.elu((values[..., None] * first).sum(-2) + nn.Dense(self.width)(global_state))
        return (hidden * abs(from_state(self.width))).mean(-1) + from_state(1)[..., 0]


class TeamPQN(PQN, kw_only=True):
    """PQN with value decomposition (VDN or QMIX), trained on the team's mean reward.

    The agents' values are mixed into one for the team. The team's value rises with each agent's, so
    each can still choose its action alone.
    """

    mixer: str = parameter("vdn", static=True)
    """"vdn" averages the living agents' values. "qmix" mixes them by the global state."""
    mixer_size: int = parameter(32, at_least=1, at_most=MAX_WIDTH, static=True)
    """The width of QMIX's hidden layer."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("mixer", self.mixer, ("qmix", "vdn"))

    @property
    def sees_global_state(self) -> bool:
        return self.mixer == "qmix"

    def init_group(self, state: TrainState, group: Group) -> TrainState:
        if group.place[1] > 1 or len(group.agents) != 1 or self._source().takes_turns():
            raise ValueError(
                "value decomposition needs one group of alike agents who all act in each step; "
                "use pqn or mappo"
            )
        state = super().init_group(state, group).replace(deaths=None)  # a team outlives its dead
        if self.mixer == "vdn":
            return state
        inputs = jnp.zeros(group.agents, jnp.float32), _flat(group.blank_inputs()["global_state"])
        weights = Mixer(self.mixer_size).init(jax.random.fold_in(state.key, 2**31), *inputs)
        return state.replace(params=state.params | {"mixer": weights["params"]})

    def mix(self, params: Params, values: Array, alive: Array, global_state: Array | None) -> Array:
        """The team's value, from `[..., agent]` values in the network's own units."""
        living = alive.sum(-1, values.dtype, keepdims=True)
        shares = jnp.where(alive, values, 0) / jnp.maximum(living, 1)
        if global_state is None:
            return shares.sum(-1)
        mixed = Mixer(self.mixer_size).apply({"params": params["mixer"]}, shares, global_state)
        return jnp.asarray(mixed)

    def improve(
        self, state: TrainState, traj: jvec.Step, group: Group
    ) -> tuple[TrainState, Metrics]:
        def step(state: TrainState, minibatch: Sample) -> tuple[TrainState, Metrics]:
            return self.descend(self.loss, state, minibatch, group)

        def mixer_input(obs: Obs, context: dict[str, Array]) -> Array | None:
            """`[time, world, feature]`. Each agent has a copy of the global state."""
            inputs = group.encode(state.moments, context | {"obs": obs}).get("global_state")
            return (
                inputs if inputs is None else _flat(jax.tree.map(lambda x: x[:, :, 0], inputs), 2)
            )

        def team_value(values: Array, alive: Array, inputs: Array | None) -> Array:
            if (returns := state.moments.returns) is None:
                return self.mix(state.params, values, alive, inputs)
            return returns.restore(self.mix(state.params, returns.normalize(values), alive, inputs))

        extras, alive = traj.extras, traj.alive
        inputs = mixer_input(traj.obs, extras.context)
        next_inputs = mixer_input(traj.next_obs, extras.next_context)
        value = team_value(extras.value, alive, inputs)
        next_value = team_value(extras.next_value, alive & ~traj.terminated, next_inputs)

        # Masking the loss is not enough: a dead agent's NaN would reach the gradients.
        own = traj.obs, extras
        obs, extras = select(alive, own, jax.tree.map(jnp.zeros_like, own))
        context = extras.context | {"alive": alive, "mixer_input": inputs}
        team = traj.replace(
            obs=obs,
            reward=traj.reward.mean(-1),
            terminated=traj.terminated.all(-1),
            alive=alive.any(-1),
            extras=extras._replace(value=value, next_value=next_value, context=context),
        )
        state, samples = self.make_samples(state, team)
        samples = samples.replace(is_first=select(samples.is_first, alive, False))
        state, metrics = self.for_each_minibatch(step, state, samples)
        return state.replace(moments=group.count_inputs(state.moments, traj)), metrics

    def loss(self, params: Params, sample: Sample, apply: Apply) -> tuple[Array, Metrics]:
        """The loss of the whole team's step, whose observations and actions are `[agent, ...]`."""
        values = apply(params, sample.obs).policy.value_of(sample.action)
        value = self.mix(params, values, sample.context["alive"], sample.context["mixer_input"])
        return (value - sample.target) ** 2 / 2, {}


def _flat(tree: PyTree, leading_axes: int = 0) -> Array:
    return jnp.concatenate(
        [x.reshape(*x.shape[:leading_axes], -1) for x in jax.tree.leaves(tree)], -1
    )
