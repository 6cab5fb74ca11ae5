"""jvec environments as a Stable-Baselines3 `VecEnv`."""

import dataclasses
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

import jvec
from jvec.extend import Backend, as_count, name_of, require, suggest
from jvec.interop._codec import Codec, copy_info
from jvec.interop._views import as_env, check_one_agent, layers, with_backend
from jvec.interop._worlds import Seen, Worlds
from jvec.typing import World

if TYPE_CHECKING:
    from stable_baselines3.common import vec_env
else:
    vec_env = require("stable_baselines3.common.vec_env", "sb3")

_VIEW_ATTRIBUTES = ("action_masks", "action_space", "metadata", "observation_space", "render_mode")


def to_sb3(
    env: jvec.Env | str,
    /,
    num_envs: int,
    *,
    render_mode: str | None = None,
    backend: Backend = "auto",
    **options: Any,
) -> vec_env.VecEnv:
    """`num_envs` worlds that step in one compiled call, as a Stable-Baselines3 `VecEnv`.

    `env` is an environment or an id, and `options` set its parameters. The results are those of a
    `DummyVecEnv` of `to_gymnasium` worlds. Wrap it in `VecMonitor` to have returns logged.
    """
    env, backend = with_backend(env, options, backend)
    return SB3VecEnv(env, num_envs, render_mode, backend)


class SB3VecEnv(vec_env.VecEnv):
    def __init__(
        self, env: jvec.Env, num_envs: int, render_mode: str | None, backend: Backend = "auto"
    ) -> None:
        check_one_agent(env, "Stable-Baselines3")
        num_envs = as_count("num_envs", num_envs)
        self._worlds = Worlds(env, (num_envs,), "SameStep", render_mode, backend)
        self._obs, self._action = Codec(env.observation_space), Codec(env.action_space)
        self._actions = self._mask = None
        self.render_mode = render_mode
        super().__init__(num_envs, self._obs.space, self._action.space)
        self.metadata["render_fps"] = self._worlds.metadata["render_fps"]

    def set_options(self, options: Any = None) -> None:
        if any(options if isinstance(options, list) else [options]):
            raise ValueError(f"reset has no options, got {options!r:.200}; use set_attr")

    def reset(self) -> Any:
        seen = self._worlds.reset(self._seeds, np.random.default_rng())
        self._reset_seeds()
        self._actions, self._mask = None, seen.mask
        self.reset_infos = [self._info(seen, world) for world in range(self.num_envs)]
        return self._obs.export(seen.obs)

    def step_async(self, actions: Any) -> None:
        self._actions = self._action.accept(actions, "actions", (self.num_envs,))

    def step_wait(self) -> Any:
        actions, self._actions = self._actions, None
        if actions is None:
            raise RuntimeError("call step_async(actions) before step_wait()")
        seen, final, reward, terminated, truncated = self._worlds.step(actions)
        assert final is not None
        self._mask, done = seen.mask, terminated | truncated
        infos = [
            self._info(final, world) | {"TimeLimit.truncated": is_cut_off}
            for world, is_cut_off in enumerate(truncated.tolist())
        ]
        last_seen = self._obs.export_each(final.obs, done)
        for world, obs in zip(np.flatnonzero(done), last_seen, strict=True):
            infos[world]["terminal_observation"] = obs
            self.reset_infos[world] = self._info(seen, world)
        return self._obs.export(seen.obs), reward.astype(np.float32), done, infos

    def action_masks(self) -> np.ndarray:
        """The legal actions, as sb3-contrib's `MaskablePPO` takes them: bool `[world, choice]`."""
        if not isinstance(self._mask, np.ndarray):
            raise ValueError(
                f"{name_of(self._worlds.env)} has no action mask of one array, or is not yet reset"
            )
        return self._mask.reshape(self.num_envs, -1).astype(bool)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """A parameter or other attribute of the environment, once for each world."""
        owners = [self] if attr_name in _VIEW_ATTRIBUTES else list(layers(self._worlds.env))
        owner = next((owner for owner in owners if hasattr(owner, attr_name)), None)
        if owner is None:
            known = [
                f.name for layer in layers(self._worlds.env) for f in dataclasses.fields(layer)
            ]
            raise AttributeError(
                f"{name_of(self._worlds.env)} has no {attr_name!r}. {suggest(attr_name, known)}"
            )
        return [getattr(owner, attr_name) for _ in self._chosen(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Change a parameter of every world, from the next step on."""
        if len(set(self._chosen(indices))) != self.num_envs:
            raise ValueError(
                "all worlds share their parameters, so set_attr takes no indices; "
                "jvec.Randomize gives each world its own"
            )
        old = self._worlds.env
        new = as_env(old, {attr_name: value})
        if jax.tree.leaves(_spaces_of(new)) != jax.tree.leaves(_spaces_of(old)):
            raise ValueError(f"{attr_name}={value!r} would change the spaces; make a new view")
        self._worlds.set_env(new)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        methods = {"action_masks": self.action_masks, "render": self.get_images}
        if method_name not in methods:
            raise AttributeError(
                f"worlds are rows of arrays, not objects: env_method offers {list(methods)}, "
                f"and not {method_name!r}. Use set_attr to change a parameter."
            )
        results = methods[method_name](*args, **kwargs)
        return [results[world] for world in self._chosen(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        is_wrapped = any(isinstance(layer, wrapper_class) for layer in layers(self._worlds.env))
        return [is_wrapped for _ in self._chosen(indices)]

    def get_images(self) -> Any:
        return list(self._worlds.pictures() or [None] * self.num_envs)

    def close(self) -> None:
        """There is nothing to release."""

    def _chosen(self, indices: Any) -> list[int]:
        return [range(self.num_envs)[index] for index in self._get_indices(indices)]

    def _info(self, seen: Seen, world: World) -> dict[str, Any]:
        return copy_info(seen.info, world) | self._action.export_mask(seen.mask, world)


def _spaces_of(env: jvec.Env) -> Any:
    return env.observation_space, env.action_space
