"""What one run writes as it goes. Under `jax.distributed`, every process calls these methods."""

import contextlib
import dataclasses
import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

from jvec import Evaluation
from jvec.extend import require
from jvec.learn._protocol import Algorithm
from jvec.learn._runs import folder as folders
from jvec.learn._runs import metrics as metrics_file
from jvec.learn._runs.metrics import Row
from jvec.learn._runs.options_file import readable_options, write_toml
from jvec.learn._runs.settings import Settings
from jvec.learn._storage import checkpoints, files, processes
from jvec.typing import Metrics, PyTree


class Recorder:
    """Its methods write, so its caller must hold the folder's lock."""

    def __init__(self, learner: Algorithm[Any], folder: Path, settings: Settings) -> None:
        self.learner, self.folder, self.settings = learner, folder, settings
        self._config = folders.make_config(learner, dataclasses.asdict(settings))
        self._logs: dict[str, TextIO] = {}
        self._board: Any = None
        self._best_return = -math.inf
        self._unsaved_best: PyTree = None
        self._started = time.monotonic()

    def begin(self, state: PyTree, overwrite: bool) -> None:
        """Start a run with its first checkpoint, so that it can be resumed from now on."""
        folders.begin(self.folder, self._config, state, overwrite)

    def open(self, updates: int, cleanup: contextlib.ExitStack) -> None:
        """Go on from the checkpoint at `updates`. What was logged after it is dropped."""
        if best := folders.best_checkpoint(self.folder):
            self._best_return = checkpoints.load_config(best)["eval_return"]
        processes.on_first(lambda: self._open_files(updates, cleanup))

    def log(
        self,
        update: int,
        metrics: Metrics,
        evaluation: Evaluation | None,
        get_weights: Callable[[], PyTree],
    ) -> Row:
        """The best weights wait in memory for the next checkpoint, as saving takes time."""
        counts = {"update": update, "frames": update * self.learner.frames_per_update}
        row = counts | metrics_file.training_row(metrics)
        row |= {} if evaluation is None else metrics_file.evaluation_row(evaluation)
        timing = counts | {"seconds": round(time.monotonic() - self._started, 3)}
        for name, log in self._logs.items():
            log.write(json.dumps(row if name == metrics_file.NAME else timing) + "\n")
        if self._board is not None:
            for name, value in row.items():
                if value is not None and name not in counts:
                    self._board.add_scalar(name, value, row["frames"])
        if row.get("eval_return") is not None and row["eval_return"] >= self._best_return:
            self._best_return, self._unsaved_best = row["eval_return"], get_weights()
        return row

    def save(self, state: PyTree) -> None:
        processes.on_first(lambda: files.sync(self.folder / metrics_file.NAME))
        self.save_best()
        folders.save_state(self.folder, self._config, state)

    def save_best(self) -> None:
        if self._unsaved_best is not None:
            config = self._config | {"eval_return": self._best_return}
            folders.save_best(self.folder, config, self._unsaved_best)
            self._unsaved_best = None

    def _open_files(self, updates: int, cleanup: contextlib.ExitStack) -> None:
        def append_to(name: str) -> None:
            log = open(self.folder / name, "a", 1, "utf-8", newline="\n")  # noqa: SIM115
            self._logs[name] = cleanup.enter_context(log)

        folders.clear_scratch(self.folder)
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
