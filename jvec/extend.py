"""The parts of the core that wrappers, learners and adapters are built from."""

from jvec._core.engine.backends import Backend, check_backend
from jvec._core.engine.batch import conform_state, invalid_kinds
from jvec._core.engine.branching import draw_once, worth_running
from jvec._core.engine.devices import Devices, as_mesh, count_cores, place_worlds, vary_like
from jvec._core.engine.hints import sparse, zeros_are_free
from jvec._core.engine.mapping import direct_step, map_worlds
from jvec._core.engine.rollout import Record
from jvec._core.engine.time_loop import small_scan
from jvec._core.evaluation.evaluate import DEFAULT_STEP_CAP
from jvec._core.evaluation.results import MAX_SEEDS, interquartile_mean, mean_interval
from jvec._core.support.arguments import (
    MAX_COUNT,
    as_count,
    as_keys,
    as_seeds,
    as_shape,
    check_seed,
    is_key,
    is_traced,
    suggest,
)
from jvec._core.support.closures import Captured, capture, may_change
from jvec._core.support.limits import (
    available_bytes,
    check_bytes,
    check_fits,
    count_bytes,
    show_bytes,
)
from jvec._core.support.loading import load_object, plugins, printing_to_stderr, require
from jvec._core.support.node import Node, check_field_names, is_static, public_fields
from jvec._core.support.reductions import reduce_last
from jvec._core.world.checks import call_step, check_action, describe_array, pair_leaves
from jvec._core.world.diagnostics import numeric_info, with_entries
from jvec._core.world.env import as_arrays, name_of
from jvec._core.world.parameters import prepare, prepare_fields
from jvec._core.world.policy import PolicyLike, as_policy
from jvec._core.world.registry import ADAPTED_PACKAGES, ids_of, is_env_id, suggest_id
from jvec._core.world.shapes import agents_of, obs_shapes
from jvec._core.world.spaces import Space, neutral, saturating_cast, to_device, widest_box
from jvec._core.world.state import all_agents, any_agent, select
from jvec._core.world.transition import (
    act,
    advance,
    is_cut_off,
    nan_if,
    restart_if,
    sanitize_action,
    start,
    usable_action,
)
from jvec._core.world.turns import replace_illegal, seat_view, takes_turns, who_acts
from jvec._video import VideoFile, tile

__all__ = [  # noqa: RUF022 (by subject)
    # Types and limits
    "Backend",
    "Devices",
    "PolicyLike",
    "Record",
    "Space",
    "ADAPTED_PACKAGES",
    "DEFAULT_STEP_CAP",
    "MAX_COUNT",
    "MAX_SEEDS",
    # Checking arguments
    "as_count",
    "as_keys",
    "as_policy",
    "as_seeds",
    "as_shape",
    "check_backend",
    "check_bytes",
    "check_field_names",
    "check_fits",
    "check_seed",
    "prepare",
    "prepare_fields",
    "show_bytes",
    "suggest",
    "suggest_id",
    # What a plain function reads
    "Captured",
    "capture",
    "may_change",
    # Importing
    "load_object",
    "plugins",
    "printing_to_stderr",
    "require",
    # Pytrees and arrays
    "Node",
    "as_arrays",
    "count_bytes",
    "describe_array",
    "is_key",
    "is_static",
    "is_traced",
    "pair_leaves",
    "public_fields",
    "saturating_cast",
    "select",
    "to_device",
    # Environments, for a wrapper
    "agents_of",
    "all_agents",
    "any_agent",
    "call_step",
    "check_action",
    "ids_of",
    "invalid_kinds",
    "is_cut_off",
    "is_env_id",
    "name_of",
    "nan_if",
    "neutral",
    "numeric_info",
    "obs_shapes",
    "replace_illegal",
    "sanitize_action",
    "seat_view",
    "takes_turns",
    "usable_action",
    "who_acts",
    "widest_box",
    "with_entries",
    # One world's life, for an adapter with a loop of its own
    "start",
    "act",
    "advance",
    "restart_if",
    "conform_state",
    "direct_step",
    "map_worlds",
    # Devices and back ends
    "as_mesh",
    "available_bytes",
    "count_cores",
    "draw_once",
    "place_worlds",
    "reduce_last",
    "small_scan",
    "sparse",
    "vary_like",
    "worth_running",
    "zeros_are_free",
    # Statistics
    "interquartile_mean",
    "mean_interval",
    # Pictures
    "VideoFile",
    "tile",
]
