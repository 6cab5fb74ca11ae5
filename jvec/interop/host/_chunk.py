"""The worlds that one worker holds.

This module is sent to the workers by value, and must import neither jvec nor JAX, which would
take them seconds. Nothing that it returns may be of a class defined here.
"""

import copy
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jvec.typing import Obs, Reward


class Columns(NamedTuple):
    """What passes between the policy and the simulators: `[world, ...]`, an array for each leaf."""

    obs: list[np.ndarray]
    final_obs: list[np.ndarray]  # written only when an episode ends
    action: list[np.ndarray]
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


def row_type(obs: list[Any], action: list[Any], reward: Reward) -> np.dtype[Any]:
    """One world's share of the columns, from the `(dtype, shape)` of each leaf."""
    groups = [[(str(i), *leaf) for i, leaf in enumerate(leaves)] for leaves in (obs, obs, action)]
    fields = zip(Columns._fields, [*groups, reward, bool, bool], strict=True)
    return np.dtype(list(fields), align=True)


def columns_of(rows: np.ndarray) -> Columns:
    def split(field: Any) -> Any:
        return field if field.dtype.names is None else [field[name] for name in field.dtype.names]

    return Columns(*map(split, split(np.asarray(rows))))


def leaves_of(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The path to each array of a Gymnasium space, and its own space, in JAX's order."""
    parts = getattr(space, "spaces", None)
    if parts is None:
        yield path, space
    else:
        for name in sorted(parts) if isinstance(parts, Mapping) else range(len(parts)):
            yield from leaves_of(parts[name], (*path, name))


def cast(value: Any, dtype: np.dtype[Any], name: str) -> np.ndarray:
    """Floats may be rounded, but no other value may change."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be numeric, got {value!r:.200}")
    converted = array.astype(dtype, copy=False)
    if dtype.kind != "f" and converted is not array and not np.array_equal(converted, array):
        advice = ". Switch on JAX's x64 mode for 64-bit integers" * (array.dtype.kind in "iu")
        raise ValueError(f"{name} does not fit {dtype}: {value!r:.200}{advice}")
    return converted


class Chunk:
    """Some of a pool's worlds. Indices are those of the whole pool."""

    def __init__(self) -> None:
        self.envs: dict[int, Any] = {}
        self.place, self.world = "making", 0  # what is being done, for error messages

    def failure(self, error: BaseException) -> str:
        return f"raised {error!r:.500} while {self.place} world {self.world}"

    def open(self, factory: Callable[[int], Any], pick_info: Any, indices: range) -> list[Any]:
        """Make the worlds. Return the observation space, action space and time limit of each."""
        import gymnasium

        self.pick_info, found = pick_info, []
        for self.world in indices:
            env = factory(self.world)
            if not isinstance(env, gymnasium.Env):
                raise TypeError(f"the factory must return a gymnasium.Env, got {env!r:.200}")
            if any(env.unwrapped is other.unwrapped for other in self.envs.values()):
                raise ValueError("the factory must make a new environment each time it is called")
            self.envs[self.world] = env
            limit = getattr(env.spec, "max_episode_steps", None)
            found.append((env.observation_space, env.action_space, limit))
        return found

    def attach(self, rows: np.ndarray) -> None:
        env, self.columns = next(iter(self.envs.values())), columns_of(rows)
        paths = (path for path, _ in leaves_of(env.observation_space))
        self.obs_leaves = [
            (path, column, column.shape[1:], column.dtype)
            for path, column in zip(paths, self.columns.obs, strict=True)
        ]
        self.action_space = env.action_space

    def reset(self, seeds: Mapping[int, int | None]) -> None:
        self.place = "resetting"
        for self.world, seed in seeds.items():
            result = self.envs[self.world].reset(seed=seed)
            if not isinstance(result, tuple) or len(result) != 2:
                raise TypeError(f"reset must return (obs, info), got {result!r:.200}")
            self._write_obs(self.world, result[0])

    def step_and_restart(self) -> list[Any] | None:
        """Step every world, and start the next episode wherever one ends."""
        ended, infos = self._step(self.envs, self.pick_info)
        if ended:
            for final, obs in zip(self.columns.final_obs, self.columns.obs, strict=True):
                final[ended] = obs[ended]
            self.reset(dict.fromkeys(ended))
        return infos or None

    def step_or_reset(self, stepping: list[int], seeds: Mapping[int, int]) -> None:
        self._step(stepping, None)
        self.reset(seeds)

    def render(self) -> list[Any]:
        self.place, pictures = "rendering", []
        for world, env in self.envs.items():
            self.world = world
            pictures.append(env.render() if env.render_mode == "rgb_array" else None)
        return pictures

    def close(self) -> None:
        """Close every world, even if some fail to."""
        self.place, failures = "closing", []
        while self.envs:
            world, env = self.envs.popitem()
            try:
                env.close()
            except Exception as error:
                failures.append((world, error))
        if failures:
            self.world = failures[0][0]
            raise failures[0][1]

    def _step(self, worlds: Iterable[int], pick_info: Any) -> tuple[list[int], list[Any]]:
        self.place, worlds, ended, infos = "stepping", list(worlds), [], []
        *_, rewards, terminations, truncations = self.columns
        actions = _actions(self.action_space, [column[worlds] for column in self.columns.action])
        terminations[worlds] = truncations[worlds] = False
        for world, action in zip(worlds, actions, strict=True):
            self.world = world
            result = self.envs[world].step(action)
            if not isinstance(result, tuple) or len(result) != 5:
                raise TypeError(
                    "step must return (obs, reward, terminated, truncated, info), "
                    f"got {result!r:.200}"
                )
            obs, reward, terminated, truncated, info = result
            self._write_obs(world, obs)  # at once, since the simulator may reuse its buffer
            rewards[world] = float(reward)
            if terminated or truncated:
                (terminations if terminated else truncations)[world] = True
                ended.append(world)
            if pick_info is not None:
                infos.append(copy.deepcopy(pick_info(info)))
        return ended, infos

    def _write_obs(self, world: int, obs: Obs) -> None:
        for path, column, shape, dtype in self.obs_leaves:
            try:
                leaf = functools.reduce(operator.getitem, path, obs)
            except (LookupError, TypeError):
                raise ValueError(f"{_name_leaf(path)} is missing from {obs!r:.200}") from None
            if type(leaf) is not np.ndarray or leaf.shape != shape or leaf.dtype != dtype:
                name = _name_leaf(path)
                leaf = cast(leaf, dtype, name)
                if leaf.shape != shape:
                    raise ValueError(f"{name} has shape {leaf.shape}, but its space has {shape}")
            column[world] = leaf


def _name_leaf(path: tuple[Any, ...]) -> str:
    return "obs" + "".join(f"[{key!r}]" for key in path)


def _actions(space: Any, leaves: list[np.ndarray]) -> Iterable[Any]:
    """Each world's action, in the space's own types. This uses up `leaves`."""
    parts = getattr(space, "spaces", None)
    if isinstance(parts, Mapping):
        groups = {name: list(_actions(parts[name], leaves)) for name in sorted(parts)}
        ordered = zip(*(groups[name] for name in parts), strict=True)
        return [dict(zip(parts, values, strict=True)) for values in ordered]
    if parts is not None:
        return zip(*[_actions(part, leaves) for part in parts], strict=True)
    batch = leaves.pop(0).astype(space.dtype, copy=False)
    return map(np.asarray, batch) if hasattr(space, "low") else batch  # a Box holds no scalars
