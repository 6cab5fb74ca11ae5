"""The `Algorithm` protocol, and the defaults of its optional members."""

import dataclasses
from typing import Any, Protocol, TypeVar

import jax
from jax import Array

import jvec
from jvec.extend import Devices, agents_of, prepare, prepare_fields, takes_turns
from jvec.learn.sources import as_source
from jvec.typing import Memory, Metrics

S = TypeVar("S")

POLICY_NAMES = {True: "greedy", False: "sampled"}
"""The name of the policy for each value of `greedy=`."""
_REQUIRED = "env", "total_frames", "frames_per_update", "init", "update", "policy"


class Algorithm(Protocol[S]):
    """The interface that runs and commands need: a dataclass pytree whose fields are its options.

    Its state `S` is a pytree of arrays with `.params`, and with `.updates`, which counts from 0.
    These members are optional:

    - `acting_env` and `initial_memory`: what `policy` plays on, if not `env` with no memory.
    - `check()`: raises if the options do not fit together.
    - `evaluate(state, seeds, *, greedy, **options)`: in place of `jvec.evaluate` of `policy`.
    - `collect(state) -> state, traj` and `learn(state, traj) -> state, metrics`: the two halves of
      `update`. A `HostEnv` needs them, as only `learn` can then be compiled.
    - `warm_start(state) -> state`: follows `init_from`, which has replaced the weights.
    - `add_data(state, dataset) -> state`: lets a run start from `data`.
    - `donates = False`: `run` calls `update` as it is, and neither compiles it nor donates to it.
    """

    @property
    def env(self) -> jvec.Env:
        """The environment to train on."""

    @property
    def total_frames(self) -> int:
        """The training budget in frames, which a run rounds up to whole updates."""

    @property
    def frames_per_update(self) -> int:
        """Steps in one update, summed over the worlds."""

    def init(self, key: Array) -> S:
        """The state before the first update."""

    def update(self, state: S, *, devices: Devices | None = None) -> tuple[S, Metrics]:
        """Collect and learn once. The metrics are scalars; `"episodes"` may be `EpisodeStats`."""

    def policy(self, state: S, *, greedy: bool = True) -> jvec.Policy:
        """Return the current policy. Unless `greedy`, it explores."""


def evaluate(
    algorithm: Algorithm[S], state: S, seeds: Any, *, greedy: bool = True, **options: Any
) -> jvec.Evaluation:
    """Play one episode of an algorithm's policy for each seed. `options` go to `jvec.evaluate`."""
    own: Any = getattr(algorithm, "evaluate", None)
    if own is not None:
        return own(state, seeds, greedy=greedy, **options)
    return play_seeds(algorithm, algorithm.policy(state, greedy=greedy), seeds, **options)


def score_one_way(
    algorithm: Algorithm[S], state: S, seeds: Any, *, greedy: bool = True, **options: Any
) -> jvec.Evaluation:
    """Call `evaluate`, or for a two-player game with turns, `against_random`."""
    if not is_game_for_two(algorithm.env):
        return evaluate(algorithm, state, seeds, greedy=greedy, **options)
    return against_random(algorithm, algorithm.policy(state, greedy=greedy), seeds, **options)


def score(
    algorithm: Algorithm[S], state: S, seeds: Any, **options: Any
) -> dict[str, jvec.Evaluation]:
    """A run's evaluation, both ways: where the best policy is random, greedy actions fail."""
    return {
        name: score_one_way(algorithm, state, seeds, greedy=greedy, **options)
        for greedy, name in POLICY_NAMES.items()
    }


def is_game_for_two(env: jvec.Env) -> bool:
    """Whether `env` is a game in which two players take turns.

    In a zero-sum game the two seats' returns average to 0, so self-play cannot show progress.
    """
    return takes_turns(env) and getattr(agents_of(env), "shape", None) == (2,)


def against_random(
    algorithm: Any, policy: jvec.Policy, seeds: Any, **options: Any
) -> jvec.Evaluation:
    """Evaluate `policy` against a random opponent, from both seats of a two-player game.

    The result's `returns` are `[seed, seat]`, and `unfinished` covers both games. Its other fields
    are those of the games in seat 0.
    """
    rival = jvec.random_policy(algorithm.env)
    match: Any = play_seeds(algorithm, policy, seeds, versus=rival, **options)
    first, second = match.games
    return first.replace(returns=match.returns, unfinished=first.unfinished | second.unfinished)


def play_seeds(algorithm: Any, policy: jvec.Policy, seeds: Any, **options: Any) -> jvec.Evaluation:
    """Evaluate `policy` on the algorithm's `acting_env`, starting from its `initial_memory`."""
    source = as_source(acting_env(algorithm), getattr(algorithm, "backend", "auto"))
    return source.evaluate(policy, seeds, memory=initial_memory(algorithm), **options)


def is_pure(algorithm: Algorithm[Any]) -> bool:
    """Whether its environment can be traced, as host simulators cannot."""
    return as_source(algorithm.env).is_pure


def acting_env(algorithm: Algorithm[Any]) -> jvec.Env:
    """Return the environment that the algorithm's policy plays on: `acting_env`, or else `env`."""
    return getattr(algorithm, "acting_env", algorithm.env)


def initial_memory(algorithm: Algorithm[Any]) -> Memory:
    """Return the memory that the algorithm's policy starts with, or None if it has none."""
    return getattr(algorithm, "initial_memory", None)


def count_updates(algorithm: Algorithm[Any]) -> int:
    """Return the number of updates in the algorithm's `total_frames`, rounded up."""
    return int(-(-algorithm.total_frames // algorithm.frames_per_update))


def missing_members(cls: type) -> list[str]:
    if not dataclasses.is_dataclass(cls):
        return ["dataclass fields, as a flax.struct.PyTreeNode has"]
    fields = {field.name for field in dataclasses.fields(cls)}
    return [name for name in _REQUIRED if name not in fields and not hasattr(cls, name)]


def checked(algorithm: Any) -> Any:
    """The algorithm with each option in its declared type, once it and they are found valid."""
    wanted = "learner must be a learn.Algorithm, such as learn.make(id) or learn.PPO(env)"
    if missing := missing_members(type(algorithm)):
        raise TypeError(f"{wanted}; {algorithm!r:.200} has no {', '.join(missing)}")
    if jax.tree_util.all_leaves([algorithm]):
        raise TypeError(f"{wanted}; {type(algorithm).__name__} must be a flax.struct.PyTreeNode")
    prepare(algorithm.env)
    algorithm = prepare_fields(algorithm)
    if hasattr(algorithm, "check"):
        algorithm.check()
    return algorithm
