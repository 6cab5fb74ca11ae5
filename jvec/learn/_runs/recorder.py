"""What one run writes as it goes. Under `jax.distributed`, every process calls these methods."""

import contextlib
import dataclasses
import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

from jvec import Evaluation, _files
from jvec.extend import require
from jvec.learn._protocol import Algorithm
from jvec.learn._runs import folder as folders
from jvec.learn._runs import metrics as metrics_file
from jvec.learn._runs.metrics import Row
from jvec.learn._runs.options_file import readable_options, write_toml
from jvec.learn._runs.scoring import reward_wrappers
from jvec.learn._runs.settings import Settings
from jvec.learn._storage import checkpoints, processes
from jvec.typing import Metrics, PyTree


class Recorder:
    """Its methods write, so its caller must hold the folder's lock."""

    def __init__(self, learner: Algorithm[Any], folder: Path, settings: Settings) -> None:
        self.learner, self.folder, self.settings = learner, folder, settings
        self._config = folders.make_config(learner, dataclasses.asdict(settings))
        self._logs: dict[str, TextIO] = {}
        self._board: Any = None
        self._config["reward_wrappers"] = [type(x).__name__ for x in reward_wrappers(learner.env)]
        self._best: Row = {"eval_return": -math.inf}
        self._unsaved_best: PyTree = None
        self._updates = 0  # logged so far
        self._started = time.monotonic()

    def begin(self, state: PyTree, overwrite: bool, origin: dict[str, Any] | None = None) -> None:
        """Start a run with its first checkpoint, so that it can be resumed from now on."""
        self._config |= {"origin": origin} if origin else {}
        folders.begin(self.folder, self._config, state, overwrite)

    def open(self, updates: int, cleanup: contextlib.ExitStack) -> None:
        """Go on from the checkpoint at `updates`. What was logged after it is dropped."""
        if best := folders.best_checkpoint(self.folder):
            self._best = {"eval_return": checkpoints.load_config(best)["eval_return"]}
        stored = folders.read_config(self.folder)[1]
        self._config |= {name: stored[name] for name in ("eval_policy", "origin") if name in stored}
        self._updates = updates
        processes.on_first(lambda: self._open_files(updates, cleanup))

    def log(
        self,
        update: int,
        metrics: Metrics,
        evaluations: dict[str, Evaluation] | None,
        get_weights: Callable[[], PyTree],
    ) -> Row:
        """The best weights wait in memory for the next checkpoint, as saving takes time."""
        counts = {"update": update, "frames": update * self.learner.frames_per_update}
        row = counts | metrics_file.training_row(metrics)
        row |= {} if evaluations is None else metrics_file.evaluation_row(evaluations)
        timing = counts | {"seconds": round(time.monotonic() - self._started, 3)}
        for name, log in self._logs.items():
            log.write(json.dumps(row if name == metrics_file.NAME else timing) + "\n")
        if self._board is not None:
            for name, value in row.items():
                if not isinstance(value, str | None) and name not in counts:
                    self._board.add_scalar(name, value, row["frames"])
        if row.get("eval_return") is not None:
            self._config["eval_policy"] = row["eval_policy"]
            if row["eval_return"] >= self._best["eval_return"]:
                self._best = {name: row[name] for name in ("eval_return", "eval_policy")}
                self._unsaved_best = get_weights()
        self._updates = update
        return row

    def save(self, state: PyTree) -> None:
        processes.on_first(lambda: _files.sync(self.folder / metrics_file.NAME))
        self.save_best()
        folders.save_state(self.folder, self._config, state)

    def save_best(self) -> None:
        if self._unsaved_best is not None:
            folders.save_best(self.folder, self._config | self._best, self._unsaved_best)
            self._unsaved_best = None

    def fail(self, error: FloatingPointError) -> None:
        """Keep the best weights, and say that the run diverged, so that no report scores it."""
        frames = self._updates * self.learner.frames_per_update
        row = {"update": self._updates, "frames": frames, "cause": str(error)}

        def write() -> None:
            path = self.folder / metrics_file.FAILURE
            with contextlib.suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")

        processes.on_first(write)
        self.save_best()

    def _open_files(self, updates: int, cleanup: contextlib.ExitStack) -> None:
        def append_to(name: str) -> None:
            log = open(self.folder / name, "a", 1, "utf-8", newline="\n")  # noqa: SIM115
            self._logs[name] = cleanup.enter_context(log)

        folders.clear_scratch(self.folder)
        if metrics_file.read_failure(self.folder):
            (self.folder / metrics_file.FAILURE).unlink()
        write_toml(self.folder / "options.toml", readable_options(self._config))
        metrics_file.rewind(self.folder / metrics_file.NAME, updates)
        append_to(metrics_file.NAME)
        with contextlib.suppress(FileExistsError):  # another's file has that name
            timings = self.folder / metrics_file.TIMINGS
            self._started -= metrics_file.rewind(timings, updates, warns=False).get("seconds", 0)
            append_to(metrics_file.TIMINGS)
        if self.settings.tensorboard:
            writer = require("tensorboardX", "tensorboard").SummaryWriter
            hidden_from = updates * self.learner.frames_per_update + 1
            board = writer(str(self.folder / "tensorboard"), purge_step=hidden_from, flush_secs=10)
            self._board = cleanup.enter_context(board)
