"""`Dataset`, and its steps as a trajectory."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

import jvec
from jvec.extend import name_of, sanitize_action
from jvec.learn import replay
from jvec.learn.sources import as_source
from jvec.typing import PyTree


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Episodes, one after another. Arrays are `[frame, agent, ...]`, or dicts of such."""

    observations: PyTree
    actions: PyTree
    rewards: PyTree
    next_observations: PyTree
    """The observation after each step, before any reset."""
    terminals: PyTree
    """Whether the agent has terminated, on this step or before it."""
    timeouts: np.ndarray
    """`[frame]`: the episode was cut off here without having terminated."""
    action_masks: PyTree = None
    next_action_masks: PyTree = None
    acting: PyTree = None
    """In a game with turns, whether it was the agent's turn."""
    seeds: np.ndarray | None = None
    """`[episode]`: each episode's seed."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _as_dicts(getattr(self, field.name)))
        arrays = {name: x for name, x in self.arrays().items() if name != "seeds"}
        if np.ndim(self.timeouts) != 1 or not len(self.timeouts):
            raise ValueError(f"timeouts must have a flag for each frame, got {self.timeouts!r:.80}")
        for name, x in arrays.items():
            if not any(jax.dtypes.issubdtype(x.dtype, kind) for kind in (np.number, np.bool_)):
                raise ValueError(f"{name} must hold numbers, got {x.dtype}")
            if x.shape[:1] != (len(self),):
                raise ValueError(
                    f"{name} has the shape {x.shape}, but there are {len(self):,} frames"
                )
            if name.split("/")[0] in ("terminals", "timeouts") and not np.isin(x, (0, 1)).all():
                raise ValueError(f"{name} must hold only flags")

    def __len__(self) -> int:
        return len(self.timeouts)

    def __repr__(self) -> str:
        return f"Dataset({len(self.lengths):,} episodes, {len(self):,} frames)"

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """`[episode]`: the steps in each episode. The last episode need not have ended."""
        return np.diff(np.union1d(np.flatnonzero(self._done) + 1, [0, len(self)]))

    @property
    def returns(self) -> PyTree:
        """`[episode, agent]`: each episode's undiscounted return."""
        starts = self.lengths.cumsum() - self.lengths
        return jax.tree.map(lambda x: np.add.reduceat(x, starts, dtype=float), self.rewards)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays by their names in a file, such as "observations/position"."""
        return by_name(
            {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        )

    def as_trajectory(self, env: jvec.Env | None = None) -> jvec.Step:
        """The episodes as one world's `[time, 1]` steps. Any masks are in `extras`.

        Given `env`, the steps are converted to its pytree structures and dtypes, and must be valid
        for it.
        """
        parts = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        if env is not None:
            parts |= {
                name: _fit(name, parts[name], like, env) for name, like in _likes(env).items()
            }
        episode = np.arange(len(self.lengths), dtype=np.int32).repeat(self.lengths)
        t = np.arange(len(self)) - (self.lengths.cumsum() - self.lengths)[episode]
        terminated = jax.tree.map(lambda x: x.astype(bool), parts["terminals"])
        alive = jax.tree.map(lambda x: (np.roll(~x, 1, 0).T | (t == 0)).T, terminated)

        def pair(_: Any, mask: Any, next_mask: Any) -> dict[str, Any]:
            return {"action_mask": mask, "next_action_mask": next_mask}

        masks = parts["action_masks"], parts["next_action_masks"]
        steps = jvec.Step(
            obs=parts["observations"],
            action=parts["actions"],
            reward=parts["rewards"],
            next_obs=parts["next_observations"],
            terminated=terminated,
            truncated=self.timeouts.astype(bool),  # type: ignore[arg-type]
            done=self._done,  # type: ignore[arg-type]
            alive=alive,
            t=t.astype(np.int32),
            episode=episode,  # type: ignore[arg-type]
            episode_return=None,
            info=None,
            extras=None if masks[0] is None else jax.tree.map(pair, alive, *masks),
            acting=parts["acting"],
        )
        if env is not None:
            _check_values(env, steps)
        return jax.tree.map(lambda x: jax.numpy.asarray(x[:, None]), steps)

    def as_buffer(self, *, prioritized: bool = False) -> replay.Buffer:
        """A full replay buffer of these steps."""
        traj = self.as_trajectory()
        return replay.add(replay.init(traj, len(self), prioritized=prioritized), traj)

    @functools.cached_property
    def _done(self) -> np.ndarray:
        groups = [x.reshape(len(self), -1).all(1) for x in jax.tree.leaves(self.terminals)]
        return np.logical_or(self.timeouts, np.all(groups, 0))


def by_name(tree: PyTree) -> dict[str, Any]:
    """The leaves of dicts within dicts."""
    pairs = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in pairs}


def _as_dicts(tree: PyTree, leaf: Any = np.asarray) -> PyTree:
    """Any other container becomes a dict of its parts by position, so that a file can name them."""
    if tree is None or jax.tree_util.all_leaves([tree]):
        return None if tree is None else leaf(tree)
    if isinstance(tree, Mapping):
        return {str(name): _as_dicts(part, leaf) for name, part in tree.items()}
    parts = jax.tree.leaves(tree, is_leaf=lambda part: part is not tree)
    return {str(index): _as_dicts(part, leaf) for index, part in enumerate(parts)}


def _likes(env: jvec.Env) -> dict[str, PyTree]:
    """The shapes and dtypes of one frame."""
    source = as_source(env)
    rewards, seen, *_ = source.layout()
    obs = jax.tree.map(lambda _, group: group["obs"], rewards, seen)
    masks = jax.tree.map(lambda _, group: group.get("action_mask"), rewards, seen)
    flags = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, bool), rewards)
    return {
        **dict.fromkeys(("observations", "next_observations"), obs),
        **dict.fromkeys(("action_masks", "next_action_masks"), masks),
        "actions": env.action_space,
        "rewards": jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, np.float32), rewards),
        "terminals": flags,
        "acting": flags if source.takes_turns() else None,
    }


def _fit(name: str, tree: PyTree, like: PyTree, env: jvec.Env) -> PyTree:
    leaves, structure = jax.tree.flatten(like)
    if not leaves:
        return None
    places = by_name({name: _as_dicts(jax.tree.unflatten(structure, range(len(leaves))), int)})
    given, where = by_name({name: tree}), f"the data does not fit {name_of(env)}"
    if given.keys() != places.keys():
        raise ValueError(f"{where}: it needs {list(places)}, and has {list(given) or 'none'}")
    for label, place in places.items():
        x, wanted = given[label], leaves[place]
        if x.shape[1:] not in (wanted.shape, (*wanted.shape, 1)):
            raise ValueError(f"{where}: {label} has frames of {x.shape[1:]}, not {wanted.shape}")
        with np.errstate(invalid="ignore", over="ignore"):
            cast = x.astype(wanted.dtype, copy=False)
        if cast.dtype.kind in "biu" and (cast != x).any():
            raise ValueError(f"{where}: {label} has values that are not {cast.dtype}")
        leaves[place] = cast.reshape(len(x), *wanted.shape)
    return jax.tree.unflatten(structure, leaves)


def _check_values(env: jvec.Env, steps: jvec.Step) -> None:
    def is_not_finite(counts: np.ndarray, tree: PyTree) -> np.ndarray:
        agents = (~np.isfinite(x).reshape(*counts.shape, -1).all(-1) for x in jax.tree.leaves(tree))
        return np.any([(counts & x).reshape(len(x), -1).any(1) for x in agents], 0)

    movers = steps.alive if steps.acting is None else steps.acting
    goes_on = jax.tree.map(np.logical_not, steps.terminated)
    is_invalid = jax.vmap(lambda *step: sanitize_action(env.action_space, *step)[1])
    faults = {
        "an action that is not valid": is_invalid(steps.action, movers),
        "a reward that is not finite": jax.tree.map(
            is_not_finite, jax.tree.map(np.ones_like, movers), steps.reward
        ),
        "an observation that is not finite": (
            jax.tree.map(is_not_finite, steps.alive, steps.obs),
            jax.tree.map(is_not_finite, goes_on, steps.next_obs),
        ),
    }
    for fault, flags in faults.items():
        if (frames := np.flatnonzero(np.any(jax.tree.leaves(flags), 0))).size:
            raise ValueError(f"frame {frames[0]:,} of the data has {fault}")
