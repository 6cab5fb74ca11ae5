"""A run's first state: fresh, from another run's weights, or with a dataset in its buffer."""

from pathlib import Path
from typing import Any

import jax

from jvec.learn import datasets
from jvec.learn._protocol import Algorithm, S, checked
from jvec.learn._runs import updates
from jvec.learn._runs.config import describe, env_label
from jvec.learn._runs.folder import read_config, with_advice
from jvec.learn._runs.settings import MINARI, Settings
from jvec.learn._runs.weights import weights_picker
from jvec.learn._storage import checkpoints
from jvec.learn._storage.files import PathLike
from jvec.learn._storage.manifest import CheckpointError, Misfit
from jvec.typing import PyTree

_NOT_IN_THE_SHAPES = ("activation",)  # options that change what the same weights compute


def init_from(learner: Algorithm[S], state: S, run: PathLike) -> S:
    """Load the weights and statistics of another run, or of a checkpoint, into a fresh `state`.

    That run's environment and options may differ, if every array fits. Its code is not needed.
    """
    learner, (path, config) = checked(learner), read_config(run)
    where, own = f"the weights of {run} do not fit", describe(learner)["options"]
    for name in own.keys() & _NOT_IN_THE_SHAPES:
        if (theirs := config["learner"]["options"].get(name, own[name])) != own[name]:
            raise ValueError(f"{where}: its {name} is {theirs!r}, not {own[name]!r}")
    wanted = weights_picker(learner, state)(state)
    try:
        found = checkpoints.load_whole_fields(path, wanted, ("params", "moments"))
    except Misfit as error:
        raise Misfit(f"{where}:{str(error).partition('does not fit:')[2]}") from None
    except CheckpointError as error:
        raise with_advice(error, path) from None
    # The count of updates is among what a policy reads, but the new run has its own.
    is_count = jax.tree.map(lambda x: x is state.updates, state)  # type: ignore[attr-defined]
    state = jax.tree.map(
        lambda keep, x, new: x if keep or new is None else new, is_count, state, found
    )
    warm_start = getattr(learner, "warm_start", None)
    return updates.copy(state if warm_start is None else warm_start(state))


class Start:
    """Reads what the settings name, once."""

    def __init__(self, learner: Any, settings: Settings) -> None:
        self._learner, self._seed, self._checkpoint, self._data = learner, settings.seed, None, None
        self.origin: dict[str, Any] = {}
        """Where the weights came from."""
        if settings.init_from is not None:
            self._checkpoint, config = read_config(settings.init_from)
            self.origin = {"checkpoint": str(self._checkpoint), "env": env_label(config["learner"])}
            self.origin |= {"learner": config["learner"], "seed": config["settings"]["seed"]}
        if (name := settings.data) is not None:
            if not hasattr(learner, "add_data"):
                raise ValueError(
                    f"{type(learner).__name__} cannot start from data; use DQN, SAC or TD3"
                )
            is_id = name.startswith(MINARI)
            self._data = (
                datasets.from_minari(name.removeprefix(MINARI))
                if is_id
                else datasets.load(Path(name))
            )

    def state(self) -> PyTree:
        state = updates.initial_state(self._learner, self._seed)
        if self._checkpoint is not None:
            state = init_from(self._learner, state, self._checkpoint)
        return state if self._data is None else self._learner.add_data(state, self._data)
