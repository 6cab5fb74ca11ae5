"""jvec environments as Gymnasium's `Env` and `VectorEnv`."""

import numbers
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import jvec
from jvec.extend import Backend, as_count, require, suggest
from jvec.interop._codec import Codec, copy_info
from jvec.interop._views import check_one_agent, with_backend
from jvec.interop._worlds import Seen, Worlds
from jvec.typing import Action

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = require("gymnasium", "gymnasium")


def to_gymnasium(
    env: jvec.Env | str,
    /,
    *,
    render_mode: str | None = None,
    backend: Backend = "auto",
    **options: Any,
) -> gymnasium.Env:
    """One world of a single-agent environment, as a `gymnasium.Env`.

    `env` is an environment or an id, and `options` set its parameters. `reset(seed=s)` starts the
    world of `jax.random.key(s)`, and `reset()` goes on to its next episode. `backend` is as in
    `jvec.rollout`.
    """
    env, backend = with_backend(env, options, backend)
    return GymnasiumEnv(env, render_mode, backend)


def to_gymnasium_vector(
    env: jvec.Env | str,
    /,
    num_envs: int,
    *,
    autoreset_mode: Any = "NextStep",
    render_mode: str | None = None,
    backend: Backend = "auto",
    **options: Any,
) -> gymnasium.vector.VectorEnv:
    """`num_envs` worlds that step in one compiled call, as a `gymnasium.vector.VectorEnv`.

    `autoreset_mode` is a `gymnasium.vector.AutoresetMode` or its value: `"NextStep"`, `"SameStep"`
    or `"Disabled"`. The results are those of a `SyncVectorEnv` of `to_gymnasium` worlds.
    """
    env, backend = with_backend(env, options, backend)
    return GymnasiumVectorEnv(env, num_envs, autoreset_mode, render_mode, backend)


class GymnasiumEnv(gymnasium.Env):
    def __init__(self, env: jvec.Env, render_mode: str | None, backend: Backend = "auto") -> None:
        check_one_agent(env, "Gymnasium")
        self._worlds = Worlds(env, (), "Disabled", render_mode, backend)
        self._obs, self._action = Codec(env.observation_space), Codec(env.action_space)
        self._is_over = False
        self.observation_space, self.action_space = self._obs.space, self._action.space
        self.metadata = self._worlds.metadata
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        _refuse_options(options, ())
        seen = self._worlds.reset([seed], self.np_random)
        super().reset(seed=None if seed is None else int(seed))
        self._is_over = False
        return self._obs.export(seen.obs), self._info(seen)

    def step(self, action: Action) -> Any:
        _check_started(self._worlds)
        if self._is_over:
            message = "the episode is over: until reset(), steps change nothing and pay 0"
            warnings.warn(message, stacklevel=2)
        action = self._action.accept(action, "action")
        seen, _, reward, terminated, truncated = self._worlds.step(action)
        ends = bool(terminated), bool(truncated)
        self._is_over = any(ends)
        return self._obs.export(seen.obs), float(reward), *ends, self._info(seen)

    def render(self) -> Any:
        pictures = self._worlds.pictures()
        return pictures and pictures[0]

    def _info(self, seen: Seen) -> dict[str, Any]:
        return copy_info(seen.info) | self._action.export_mask(seen.mask)


class GymnasiumVectorEnv(gymnasium.vector.VectorEnv):
    def __init__(
        self,
        env: jvec.Env,
        num_envs: int,
        autoreset_mode: Any,
        render_mode: str | None,
        backend: Backend = "auto",
    ) -> None:
        check_one_agent(env, "Gymnasium")
        self.num_envs = as_count("num_envs", num_envs)
        self.autoreset_mode = _as_mode(autoreset_mode)
        self._worlds = Worlds(
            env, (self.num_envs,), self.autoreset_mode.value, render_mode, backend
        )
        self._obs, self._action = Codec(env.observation_space), Codec(env.action_space)
        self._everyone, self._is_over = np.ones(self.num_envs, bool), np.zeros(self.num_envs, bool)
        self.single_observation_space = self._obs.space
        self.single_action_space = self._action.space
        self.observation_space = gymnasium.vector.utils.batch_space(self._obs.space, self.num_envs)
        self.action_space = gymnasium.vector.utils.batch_space(self._action.space, self.num_envs)
        self.metadata = self._worlds.metadata | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = render_mode

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> Any:
        _refuse_options(options, ("reset_mask",))
        mask = np.asarray((options or {}).get("reset_mask", self._everyone))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, got {mask!r:.200}")
        seen = self._worlds.reset(self._seeds(seed), self.np_random, mask)
        super().reset(seed=int(seed) if isinstance(seed, numbers.Integral) else None)
        self._is_over &= ~mask
        return self._obs.export(seen.obs), self._info(seen, mask)

    def step(self, actions: Any) -> Any:
        _check_started(self._worlds)
        if self._worlds.restart == "Disabled" and self._is_over.any():
            raise gymnasium.error.ResetNeeded(
                f"worlds {np.flatnonzero(self._is_over)} have ended and autoreset is disabled; "
                "call reset(options={'reset_mask': terminated | truncated})"
            )
        actions = self._action.accept(actions, "actions", (self.num_envs,))
        seen, final, reward, terminated, truncated = self._worlds.step(actions)
        self._is_over = done = terminated | truncated
        info = self._info(seen, self._everyone)
        if final is not None and done.any():
            final_obs = np.full(self.num_envs, None, object)
            final_obs[done] = np.fromiter(self._obs.export_each(final.obs, done), object)
            info |= {"final_obs": final_obs, "final_info": self._info(final, done)}
            info |= {"_final_obs": done.copy(), "_final_info": done.copy()}
        return self._obs.export(seen.obs), reward.astype(np.float64), terminated, truncated, info

    def render(self) -> Any:
        return self._worlds.pictures()

    def _info(self, seen: Seen, present: np.ndarray) -> dict[str, Any]:
        if seen.mask is None:
            return _lay_out(seen.info, present)
        if isinstance(seen.mask, np.ndarray) and seen.mask.ndim == 2:
            return _lay_out(seen.info | {"action_mask": seen.mask}, present)
        masks = [self._action.export_mask(seen.mask, world) for world in range(self.num_envs)]
        return _lay_out(seen.info | _stack(masks), present)

    def _seeds(self, seed: Any) -> Sequence[int | None]:
        if isinstance(seed, numbers.Integral) and not isinstance(seed, bool):
            return range(int(seed), int(seed) + self.num_envs)
        if seed is None:
            return [None] * self.num_envs
        if np.shape(seed) != (self.num_envs,):
            raise ValueError(
                f"seed must be an integer or a list of {self.num_envs}, got {seed!r:.200}"
            )
        return seed


def _lay_out(values: dict[str, Any], present: np.ndarray) -> dict[str, Any]:
    """Gymnasium's layout: blanks for worlds that are not `present`, which `_name` tells apart."""
    info: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            info[name] = _lay_out(value, present)
        else:
            info[name] = value.copy()
            info[name][~present] = None if value.dtype == object else 0
        info[f"_{name}"] = present.copy()
    return info


def _stack(worlds: list[Any]) -> Any:
    """As Gymnasium does: dicts by key, arrays on a new axis, and anything else as objects."""
    if isinstance(worlds[0], dict):
        return {name: _stack([world[name] for world in worlds]) for name in worlds[0]}
    return np.stack(worlds) if isinstance(worlds[0], np.ndarray) else np.fromiter(worlds, object)


def _as_mode(mode: Any) -> Any:
    modes = gymnasium.vector.AutoresetMode
    try:
        return modes(mode)
    except ValueError:
        hint = suggest(str(mode), [known.value for known in modes])
        raise ValueError(f"there is no autoreset_mode {mode!r}. {hint}") from None


def _refuse_options(options: dict[str, Any] | None, known: tuple[str, ...]) -> None:
    unknown = [name for name in options or () if name not in known]
    if unknown:
        raise ValueError(f"reset has no options {unknown}; set parameters when making the view")


def _check_started(worlds: Worlds) -> None:
    if not worlds.has_started:
        raise gymnasium.error.ResetNeeded("call reset() first")
