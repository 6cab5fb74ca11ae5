"""jvec environments as PettingZoo's `ParallelEnv`."""

import functools
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

import jvec
from jvec.extend import (
    Backend,
    Space,
    agents_of,
    name_of,
    require,
    suggest,
    takes_turns,
    widest_box,
)
from jvec.interop._codec import Codec, copy_info
from jvec.interop._views import layers, with_backend
from jvec.interop._window import Window
from jvec.interop._worlds import Seen, Worlds
from jvec.typing import Reward, Shape

if TYPE_CHECKING:
    import pettingzoo
else:
    pettingzoo = require("pettingzoo", "pettingzoo")


def to_pettingzoo(
    env: jvec.Env | str,
    /,
    *,
    render_mode: str | None = None,
    backend: Backend = "auto",
    **options: Any,
) -> pettingzoo.ParallelEnv:
    """One world as a `pettingzoo.ParallelEnv`, with a dict entry for each agent.

    `env` is an environment or an id, and `options` set its parameters. Agents take their names from
    the environment's `agent_names`, if it has them, and otherwise from their groups: `"scouts_0"`,
    or `"agent_0"` where there are no groups. An agent that dies may still get rewards, so it stays
    until the episode ends, with `infos[name]["alive"]` false.
    """
    env, backend = with_backend(env, options, backend)
    return PettingZooEnv(env, render_mode, backend)


class Agent:
    """Where an agent's values lie: in which group of the reward, and at which index."""

    def __init__(self, group: int, index: Shape, observations: Any, actions: Any) -> None:
        self.group, self.index = group, index
        self.obs = Codec(jax.tree.map(self._own_part, observations))
        self.action = Codec(jax.tree.map(self._own_part, actions))

    def _own_part(self, space: Space) -> Space:
        shape = space.shape[len(self.index) :]
        if isinstance(space, jvec.Discrete):
            return jvec.Discrete(space.n, shape)
        return jvec.Box(space.low[self.index], space.high[self.index], shape, space.dtype)


class PettingZooEnv(pettingzoo.ParallelEnv):
    _groups: Any  # the structure of the reward

    def __init__(self, env: jvec.Env, render_mode: str | None, backend: Backend = "auto") -> None:
        drawn = "rgb_array" if render_mode == "human" else render_mode
        self._worlds, self._window = Worlds(env, (), "Disabled", drawn, backend), Window()
        rewards = agents_of(env)
        self._groups = jax.tree.structure(rewards)
        self._action_space, self.takes_turns = env.action_space, takes_turns(env)
        observations = _observations_by_group(env, rewards)
        actions = self._groups.flatten_up_to(self._action_space)
        self._agents = {
            name: Agent(group, index, observations[group], actions[group])
            for name, group, index in _roster(env, rewards)
        }
        self.possible_agents = list(self._agents)
        self.agents: list[str] = []
        self._alive: dict[str, bool] = {}
        self.observation_spaces = {name: agent.obs.space for name, agent in self._agents.items()}
        self.action_spaces = {name: agent.action.space for name, agent in self._agents.items()}
        self.metadata = self._worlds.metadata | {"name": name_of(env), "is_parallelizable": True}
        if self.metadata["render_modes"]:
            self.metadata["render_modes"] = ["human", "rgb_array"]
        self.render_mode = render_mode

    def observation_space(self, agent: str) -> Any:
        return self._agent(agent).obs.space

    def action_space(self, agent: str) -> Any:
        return self._agent(agent).action.space

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if options:  # PettingZoo's own test passes some, so they cannot be refused
            warnings.warn(f"reset has no options, and ignores {list(options)}", stacklevel=2)
        seen = self._worlds.reset([seed], np.random.default_rng())
        self.agents, self._alive = list(self._agents), dict.fromkeys(self._agents, True)
        return self._share_out(seen)

    def step(self, actions: Mapping[str, Any]) -> Any:
        if self._worlds.has_started and not self.agents:
            warnings.warn("the episode is over: until reset(), no agent is left", stacklevel=2)
            return {}, {}, {}, {}, {}
        seen, _, reward, all_died, is_cut_off = self._worlds.step(self._gather(actions))
        is_over, died = bool(all_died or is_cut_off), self._per_agent(self._worlds.terminated)
        self._alive = {name: not is_dead for name, is_dead in died.items()}
        obs, infos = self._share_out(seen)
        terminated = {name: is_over and is_dead for name, is_dead in died.items()}
        truncated = {name: is_over and not is_dead for name, is_dead in died.items()}
        self.agents = [] if is_over else self.agents
        return obs, self._per_agent(reward), terminated, truncated, infos

    def movers(self) -> list[str]:
        """The live agents whose turn it is. Only they need an action."""
        acting = self._alive
        if self.takes_turns and self.agents:
            acting = self._per_agent(jvec.acting(self._worlds.env, self._worlds.state))
        return [name for name in self.agents if acting[name]]

    def state(self) -> Any:
        seen = jvec.global_state(self._worlds.env, self._worlds.state)
        return self._state.export(jax.device_get(seen))

    @property
    def state_space(self) -> Any:
        return self._state.space

    def render(self) -> Any:
        pictures = self._worlds.pictures()
        if pictures and self.render_mode == "human":
            return self._window.show(pictures[0], 1 / self._worlds.metadata["render_fps"])
        return pictures and pictures[0]

    def close(self) -> None:
        self._window.close()

    @functools.cached_property
    def has_mask(self) -> bool:
        env = self._worlds.env
        return jax.eval_shape(lambda: jvec.action_mask(env, jvec.reset(env, 0))) is not None

    @functools.cached_property
    def _state(self) -> Codec:
        env = self._worlds.env
        like = jax.eval_shape(lambda: jvec.global_state(env, jvec.reset(env, 0)))
        return Codec(jax.tree.map(widest_box, like))

    def _agent(self, name: str) -> Agent:
        if name not in self._agents:
            raise KeyError(f"there is no agent {name!r}. {suggest(str(name), self._agents)}")
        return self._agents[name]

    def _gather(self, actions: Mapping[str, Any]) -> Any:
        """The live agents' actions in the environment's own arrays. The rest stay zero."""
        if not isinstance(actions, Mapping):
            raise TypeError(f"actions must be a dict by agent's name, got {actions!r:.200}")
        for name in actions:
            self._agent(name)
        movers = self.movers()
        missing = [name for name in movers if name not in actions]
        if missing:
            raise ValueError(f"every live agent needs an action, and {missing} got none")
        joint = jax.tree.map(lambda part: np.zeros(part.shape, part.dtype), self._action_space)
        groups = [jax.tree.leaves(group) for group in self._groups.flatten_up_to(joint)]
        for name in movers:
            agent = self._agents[name]
            own = jax.tree.leaves(agent.action.accept(actions[name], f"actions[{name!r}]"))
            for array, leaf in zip(groups[agent.group], own, strict=True):
                array[agent.index] = leaf
        return joint

    def _share_out(self, seen: Seen) -> tuple[dict[str, Any], dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        groups = self._groups.flatten_up_to(seen.obs)
        masks = None if seen.mask is None else self._groups.flatten_up_to(seen.mask)
        obs, infos = {}, {}
        for name, agent in self._agents.items():
            obs[name] = agent.obs.export(groups[agent.group], agent.index, integer=np.int64)
            mask = agent.action.export_mask(masks and masks[agent.group], agent.index)
            infos[name] = copy_info(seen.info) | mask | {"alive": self._alive[name]}
        return obs, infos

    def _per_agent(self, values: Any) -> dict[str, Any]:
        groups = [np.asarray(group) for group in jax.tree.leaves(values)]
        agents = self._agents.items()
        return {name: groups[agent.group][agent.index].item() for name, agent in agents}


def _observations_by_group(env: jvec.Env, rewards: Any) -> list[Any]:
    space = env.observation_space

    def leads(reward: Reward, part: Any) -> bool:
        return all(leaf.shape[: reward.ndim] == reward.shape for leaf in jax.tree.leaves(part))

    try:
        is_per_agent = jax.tree.all(jax.tree.map(leads, rewards, space))
    except ValueError:
        is_per_agent = False
    if not is_per_agent:
        raise ValueError(
            f"{name_of(env)}: PettingZoo needs an observation for each agent, with the keys and "
            f"leading axes of the rewards, {jax.tree.map(np.shape, rewards)}; got {space}"
        )
    groups: Any = jax.tree.structure(rewards)
    return groups.flatten_up_to(space)


def _roster(env: jvec.Env, rewards: Any) -> list[tuple[str, int, Shape]]:
    """Each agent's name, group and index, in the order that the environment lists them."""
    given = next(
        (layer.agent_names for layer in layers(env) if hasattr(layer, "agent_names")), None
    )
    groups = jax.tree.leaves_with_path(rewards)
    try:
        structure: Any = jax.tree.structure(rewards)
        names = structure.flatten_up_to(given) if given else [_numbered(*pair) for pair in groups]
        roster = [
            (str(name), group, index)
            for group, (_, reward) in enumerate(groups)
            for name, index in zip(np.ravel(names[group]), np.ndindex(reward.shape), strict=True)
        ]
    except ValueError:
        roster = []
    if not roster or len({name for name, _, _ in roster}) != len(roster):
        raise ValueError(
            f"{name_of(env)}: agent_names must hold a different name for each agent, laid out like "
            f"the rewards, {jax.tree.map(np.shape, rewards)}; got {given!r:.200}"
        )
    # JAX sorts a dict's keys, and the environment's own order is the one that its users know.
    listed = given or env.action_space
    if not isinstance(rewards, Mapping) or not isinstance(listed, Mapping):
        return roster
    return sorted(roster, key=lambda agent: list(listed).index(groups[agent[1]][0][0].key))


def _numbered(path: Any, reward: Reward) -> list[str]:
    stem = jax.tree_util.keystr(path, simple=True, separator="_")
    if stem and not reward.shape:
        return [stem]
    return [f"{stem or 'agent'}_{number}" for number in range(reward.size)]
