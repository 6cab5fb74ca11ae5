"""The helpers that the `jvec` command uses beyond `jvec.learn`, for your own tools around runs."""

from jvec._files import clear_scratch
from jvec.learn._export import check_export_path, has_distribution
from jvec.learn._own_code import NeedsCode, allow, load_named, load_stored, source_of
from jvec.learn._protocol import (
    POLICY_NAMES,
    acting_env,
    against_random,
    count_updates,
    initial_memory,
    is_game_for_two,
    play_seeds,
    score_one_way,
)
from jvec.learn._registry import ALGORITHMS, Entry, find_algorithm, make_env
from jvec.learn._runs.config import algorithm_name, describe, differences, env_label, innermost_env
from jvec.learn._runs.env_options import change_env
from jvec.learn._runs.folder import checkpoints, holds_run_files, read_config
from jvec.learn._runs.metrics import last_row, number, training_row
from jvec.learn._runs.opening import build_learner, check_learner
from jvec.learn._runs.options_file import is_written_by_jvec, write_toml
from jvec.learn._runs.results import show
from jvec.learn._runs.scoring import count_choosing_seeds, reward_wrappers, without_shaping
from jvec.learn._runs.settings import Settings
from jvec.learn._runs.sweep_groups import Member
from jvec.learn._runs.sweeps import MAX_RUNS, list_seeds, plan_sweep, train_sweep
from jvec.learn._runs.updates import first_update, initial_state
from jvec.learn._storage.files import locked
from jvec.learn.datasets._minari import check_minari_id
from jvec.learn.datasets._npz import check_dataset_path

__all__ = [
    "ALGORITHMS",
    "MAX_RUNS",
    "POLICY_NAMES",
    "Entry",
    "Member",
    "NeedsCode",
    "Settings",
    "acting_env",
    "against_random",
    "algorithm_name",
    "allow",
    "build_learner",
    "change_env",
    "check_dataset_path",
    "check_export_path",
    "check_learner",
    "check_minari_id",
    "checkpoints",
    "clear_scratch",
    "count_choosing_seeds",
    "count_updates",
    "describe",
    "differences",
    "env_label",
    "find_algorithm",
    "first_update",
    "has_distribution",
    "holds_run_files",
    "initial_memory",
    "initial_state",
    "innermost_env",
    "is_game_for_two",
    "is_written_by_jvec",
    "last_row",
    "list_seeds",
    "load_named",
    "load_stored",
    "locked",
    "make_env",
    "number",
    "plan_sweep",
    "play_seeds",
    "read_config",
    "reward_wrappers",
    "score_one_way",
    "show",
    "source_of",
    "train_sweep",
    "training_row",
    "without_shaping",
    "write_toml",
]
