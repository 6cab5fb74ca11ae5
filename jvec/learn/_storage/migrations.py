"""Everything that checkpoints of earlier format versions need, to be read as today's.

Raise `manifest.VERSION` and add an entry whenever a stored array or option is added, renamed,
reshaped or removed, or a new option's default changes results.
"""

import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jvec
from jvec.learn._storage import manifest as manifests
from jvec.learn._storage.manifest import Manifest
from jvec.typing import PyTree

Arrays = dict[str, Any]

# What AlphaZero did before it had the other learners' options.
_ALPHAZERO = {"anneal": True, "network": "auto", "frames_as_depth": False, "activation": "relu"}
_ALPHAZERO |= {"layer_norm": True, "normalize_observations": False}
_PLR = {"capacity": 2048, "replay_probability": 0.5, "temperature": 0.3, "staleness": 0.3}


def _keep_frames_apart(manifest: Manifest, _: Arrays | None) -> None:
    """In version 1, networks did not take stacked frames as depth."""
    if (config := _run_config(manifest)) and any(
        "frames" in x.split("/") for x in manifest["leaves"]
    ):
        config["learner"]["options"]["frames_as_depth"] = False


def _spell_out_defaults(manifest: Manifest, _: Arrays | None) -> None:
    """Version 2 left these out of a run's configuration."""
    if any(name.endswith("extras/position/legal") for name in manifest["leaves"]):
        manifest["environments"] = []  # AlphaZero named them without the wrapper that adds masks
    if not (config := _run_config(manifest)):
        return
    config.setdefault("reward_wrappers", ["ClipReward", "TransformReward", "Versus"])
    learner = config["learner"]
    if name := learner.get("class"):  # a built-in algorithm
        defaults = _ALPHAZERO if name == "AlphaZero" else {"frames_as_depth": True}
        learner["options"] |= {"backend": "auto"} | defaults | learner["options"]
        if (curriculum := learner["options"].get("curriculum")) in ("plr", "robust-plr"):
            is_robust = curriculum == "robust-plr"
            own = {"robust": is_robust, "score": "positive_" * is_robust + "value_loss"}
            learner["options"]["curriculum"] = {"class": "LevelReplay", "options": _PLR | own}
        is_mappo = learner["options"].get("central_critic")
        learner.setdefault("algorithm", "mappo" if is_mappo else name.lower())


MIGRATIONS: dict[int, Callable[[Manifest, Arrays | None], None]] = {
    1: _keep_frames_apart,
    2: _spell_out_defaults,
}
"""`MIGRATIONS[n]` edits a manifest of version `n`, and its arrays by name, into version `n + 1`.

The arrays are None when only the configuration is wanted.
"""


def migrate(manifest: Manifest, arrays: Arrays | None) -> Manifest:
    for version in range(manifest["version"], manifests.VERSION):
        MIGRATIONS[version](manifest, arrays)
    return manifest


def add_zeros(manifest: Manifest, arrays: Arrays, wanted: dict[str, Any]) -> None:
    """Before version 3, no steps of the dead were held back, and level replay counted no frames."""
    for name, like in wanted.items() if manifest["version"] < 3 else ():
        # Each is known by an array that has always stood beside it.
        beside = re.sub(
            r"(^|/)deaths/.*", r"\1updates", re.sub(r"(^|/)usage$", r"\1played_at", name)
        )
        if name not in manifest["leaves"] and beside in manifest["leaves"]:
            manifest["leaves"][name] = {"dtype": str(like.dtype), "shape": list(like.shape)}
            arrays[name] = np.zeros(like.shape, like.dtype)


def drop_unsaved_info(manifest: Manifest, like: PyTree) -> PyTree:
    """The first release's evaluations had no `info`."""

    def drop(node: Any) -> Any:
        return node.replace(info={}) if isinstance(node, jvec.Evaluation) else node

    if any("info" in name.split("/") for name in manifest["leaves"]):
        return like
    return jax.tree.map(drop, like, is_leaf=lambda node: isinstance(node, jvec.Evaluation))


def _run_config(manifest: Manifest) -> dict[str, Any] | None:
    config = manifest["config"]
    is_run = isinstance(config, dict) and config.get("kind") == "run" and "learner" in config
    return config if is_run else None
