"""Datasets in Minari's local store. It needs the extra `minari`."""

import json
import shutil
import warnings
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

import jvec
from jvec import interop
from jvec.extend import agents_of, name_of, require
from jvec.learn._own_code import NeedsCode, allow
from jvec.learn._runs.config import describe, describe_source
from jvec.learn._runs.rebuilding import build
from jvec.learn.datasets._dataset import Dataset
from jvec.typing import PyTree


def to_minari(data: Dataset, id: str, env: jvec.Env, **metadata: Any) -> Any:
    """Create the Minari dataset `id`, such as "cartpole/expert-v0", of one agent's episodes.

    Its `recover_environment()` gives `env` as a `gymnasium.Env`. `metadata`, such as `author`, goes
    to `minari.create_dataset_from_buffers`.
    """
    minari, folder = require("minari", "minari"), check_minari_id(id, env)
    view = interop.to_gymnasium(env)
    view.spec = require("gymnasium.envs.registration", "minari").EnvSpec(
        "jvec/Stored-v0",
        entry_point="jvec.learn.datasets:make_env",
        kwargs={"description": json.dumps(describe(env) | describe_source(env))},
    )

    def episode(index: int, start: int, end: int) -> Any:
        def own(tree: PyTree) -> PyTree:
            return jax.tree.map(lambda x: x[start:end], tree)

        def and_last(tree: PyTree, following: PyTree) -> PyTree:
            return jax.tree.map(lambda x, y: np.r_[x[start:end], y[end - 1 : end]], tree, following)

        masks = and_last(data.action_masks, data.next_action_masks)
        has_seed = data.seeds is not None and data.seeds.ndim == 1
        return minari.data_collector.EpisodeBuffer(
            id=index,
            seed=int(data.seeds[index]) if has_seed else None,  # type: ignore[index]
            observations=_for(
                view.observation_space, and_last(data.observations, data.next_observations)
            ),
            actions=_for(view.action_space, own(data.actions)),
            rewards=own(data.rewards),
            terminations=own(data.terminals),
            truncations=own(data.timeouts),
            infos={} if masks is None else {"action_mask": masks},
        )

    ends = data.lengths.cumsum().tolist()
    episodes = list(map(episode, range(len(ends)), [0, *ends], ends))
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of absent metadata
            return minari.create_dataset_from_buffers(
                id, episodes, view, jpeg_encoding=False, **metadata
            )
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # or half a dataset would keep its id
        raise


def check_minari_id(id: str, env: jvec.Env) -> Any:
    """Return the folder that the dataset would get, or raise if `to_minari` cannot write it."""
    if getattr(agents_of(env), "shape", None) != ():
        raise ValueError(f"Minari holds one agent's episodes, and {name_of(env)} has several")
    try:
        require("minari.dataset.minari_dataset", "minari").parse_dataset_id(id)
    except (TypeError, ValueError):
        raise ValueError(f"a Minari id is like cartpole/expert-v0, got {id!r:.200}") from None
    if (folder := require("minari.storage", "minari").get_dataset_path(id)).exists():
        raise FileExistsError(f"Minari already has the dataset {id}; choose another id or version")
    return folder


def from_minari(id: str) -> Dataset:
    """Read any dataset in Minari's local store."""
    minari = require("minari", "minari")
    try:
        episodes = list(map(_as_steps, minari.load_dataset(id).iterate_episodes()))
    except FileNotFoundError:
        raise FileNotFoundError(
            f"Minari has no local dataset {id}; see `minari list local`"
        ) from None
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each of its formats raises its own kinds
        raise ValueError(f"Minari's dataset {id} is damaged: {error}") from None
    if not episodes:
        raise ValueError(f"Minari's dataset {id} has no episodes")
    return Dataset(**jax.tree.map(lambda *parts: np.concatenate(parts), *episodes))


def make_env(description: str, imports: Iterable[str] = (), **options: Any) -> Any:
    """Rebuild a dataset's environment for Gymnasium. Minari's `recover_environment` calls this.

    `imports` names the modules of your own that it may use.
    """
    for module in [imports] if isinstance(imports, str) else imports:
        allow(module)
    try:
        return interop.to_gymnasium(build(json.loads(description)), **options)
    except NeedsCode as error:
        advice = f"; pass imports=[{error.module!r}]" if error.module else ""
        raise ValueError(
            f"the dataset's environment uses {error}, which is not jvec's{advice}"
        ) from None


def _as_steps(episode: Any) -> dict[str, PyTree]:
    def pair(tree: PyTree) -> Iterable[PyTree]:
        return (jax.tree.map(lambda x, at=at: x[at], tree) for at in (np.s_[:-1], np.s_[1:]))

    masks = (episode.infos or {}).get("action_mask")
    is_last = np.arange(len(episode)) == len(episode) - 1
    steps = {"actions": episode.actions, "rewards": episode.rewards}
    steps |= {"terminals": episode.terminations, "timeouts": is_last & ~episode.terminations}
    steps |= zip(("observations", "next_observations"), pair(episode.observations), strict=True)
    return steps | dict(zip(("action_masks", "next_action_masks"), pair(masks), strict=True))


def _for(space: Any, tree: PyTree) -> PyTree:
    """In the containers and dtypes of a Gymnasium space."""
    parts = getattr(space, "spaces", None)
    if isinstance(parts, dict):
        return {name: _for(part, tree[str(name)]) for name, part in parts.items()}
    if parts is not None:
        return tuple(_for(part, tree[str(index)]) for index, part in enumerate(parts))
    return tree.astype(space.dtype)
