"""jvec environments as PettingZoo's turn-based `AECEnv`."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

import jvec
from jvec.extend import Backend, require
from jvec.interop._to_pettingzoo import PettingZooEnv
from jvec.interop._views import with_backend

if TYPE_CHECKING:
    import gymnasium
    import pettingzoo
else:
    pettingzoo = require("pettingzoo", "pettingzoo")
    gymnasium = require("gymnasium", "pettingzoo")


def to_pettingzoo_aec(
    env: jvec.Env | str,
    /,
    *,
    render_mode: str | None = None,
    backend: Backend = "auto",
    **options: Any,
) -> pettingzoo.AECEnv:
    """One world as a `pettingzoo.AECEnv`. The arguments are those of `to_pettingzoo`.

    Agents that act on one step choose in order, and the world moves after the last. As in
    PettingZoo's own games, an agent with a mask observes a dict of "observation" and "action_mask".
    """
    env, backend = with_backend(env, options, backend)
    return PettingZooAECEnv(PettingZooEnv(env, render_mode, backend))


class PettingZooAECEnv(pettingzoo.AECEnv):
    def __init__(self, parallel: PettingZooEnv) -> None:
        super().__init__()
        self._parallel, self.render_mode = parallel, parallel.render_mode
        self.possible_agents, self.agents = parallel.possible_agents, list[str]()
        self.metadata = parallel.metadata | {"is_parallelizable": not parallel.takes_turns}
        self.action_spaces, self.observation_spaces = parallel.action_spaces, {}
        for name, space in parallel.observation_spaces.items():
            if parallel.has_mask and isinstance(
                self.action_spaces[name], gymnasium.spaces.Discrete
            ):
                mask = gymnasium.spaces.Box(0, 1, (int(self.action_spaces[name].n),), np.int8)
                space = gymnasium.spaces.Dict({"observation": space, "action_mask": mask})
            self.observation_spaces[name] = space

    def observation_space(self, agent: str) -> Any:
        self._parallel.observation_space(agent)  # refuses an unknown name
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self._parallel.action_space(agent)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._obs, self.infos = self._parallel.reset(seed, options)
        self._masks = {name: info.get("action_mask") for name, info in self.infos.items()}
        self.agents = list(self._parallel.agents)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self._chosen: dict[str, Any] = {}
        self._select()

    def observe(self, agent: str) -> Any:
        obs = self._obs[agent]
        if self.observation_space(agent) is not self._parallel.observation_space(agent):
            obs = {"observation": obs, "action_mask": self._masks[agent]}
        return copy.deepcopy(obs)

    def step(self, action: Any) -> None:
        if not self.agents:
            raise RuntimeError("no agent is playing: call reset() first")
        agent, results = self.agent_selection, None
        if self.terminations[agent] or self.truncations[agent]:
            self._retire(agent, action)
            return
        chosen = self._chosen | {agent: action}
        if all(name in chosen for name in self._choosers()):
            results, chosen = self._parallel.step(chosen), {}  # a refused move changes nothing
        self._chosen, self._cumulative_rewards[agent] = chosen, 0.0
        self.rewards = dict.fromkeys(self.agents, 0.0)
        if results is not None:
            kept: Any = self._obs, self.rewards, self.terminations, self.truncations, self.infos
            for own, new in zip(kept, results, strict=True):
                own.update(new)
            self._masks |= {name: info.get("action_mask") for name, info in results[4].items()}
        for name, reward in self.rewards.items():
            self._cumulative_rewards[name] += reward
        self._select()

    def state(self) -> Any:
        return self._parallel.state()

    @property
    def state_space(self) -> Any:
        return self._parallel.state_space

    def render(self) -> Any:
        return self._parallel.render()

    def close(self) -> None:
        self._parallel.close()

    def _retire(self, agent: str, action: Any) -> None:
        if action is not None:
            raise ValueError(f"{agent} has finished, so its only valid action is None")
        self.agents.remove(agent)
        for table in (self._cumulative_rewards, self.terminations, self.truncations, self.infos):
            del table[agent]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._select()

    def _choosers(self) -> list[str]:
        """Where there are no turns, PettingZoo expects every agent to be asked, even the dead."""
        return self._parallel.movers() if self._parallel.takes_turns else self._parallel.agents

    def _select(self) -> None:
        """Agents that have finished see their ending first."""
        finished = [name for name in self.agents if name not in self._parallel.agents]
        waiting = finished or [name for name in self._choosers() if name not in self._chosen]
        if waiting:
            self.agent_selection = waiting[0]
