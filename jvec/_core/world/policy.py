"""Policies, written for one world."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import struct
from jax import Array

from jvec import random
from jvec._core.support.arguments import is_traced
from jvec._core.support.closures import Captured, capture, may_change
from jvec._core.support.node import Node
from jvec._core.world import spaces
from jvec._core.world.env import Env, as_arrays
from jvec._core.world.parameters import is_numeric, prepare
from jvec._core.world.shapes import obs_shapes
from jvec._core.world.turns import takes_turns
from jvec.typing import Action, Memory, Obs, PyTree, World


class Policy(Node):
    """A policy whose fields are its weights, so that new weights never recompile."""

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, PyTree]:
        """Return `action, memory, extras` for one world."""
        raise NotImplementedError(f"{type(self).__name__} must define act(key, obs, memory)")

    def perceive(self, env: Env, world: World, obs: Obs) -> PyTree:
        """Return what `act` is given as `obs`, which by default is the observation itself.

        A planner overrides this to see the action mask or the world.
        """
        return obs


PolicyLike = Policy | Callable[[Array, Any], Any]
"""A `Policy`, or a function `policy(key, obs) -> action`."""


class _Function(Policy):
    function: Any  # a callable pytree
    kind: type = struct.field(pytree_node=False)  # its class, for the reason that Node gives

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, PyTree]:
        return self.function(key, obs), memory, None


class _Random(Policy):
    env: Env  # not its space, whose bounds may be traced parameters

    def __call__(self, key: Array, obs: Obs) -> Any:
        return spaces.sample(self.env.action_space, key)

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, PyTree]:
        return self(key, obs), memory, None


class _LegalRandom(_Random):
    in_turns: bool = struct.field(pytree_node=False)

    def perceive(self, env: Env, world: World, obs: Obs) -> PyTree:
        return env.action_mask(world)

    def __call__(self, key: Array, obs: Obs) -> Any:
        raise TypeError("a legal random policy needs the world, so give it to rollout or evaluate")

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, PyTree]:
        # The draws differ, so the quicker way is not for environments that had the other first.
        choose = random.among if self.in_turns else spaces.by_weights
        return spaces.sample(self.env.action_space, key, obs, choose), memory, None


class _Split(Policy):
    """A policy whose weights lie among functions and flags, as in an Equinox module."""

    arrays: list[Any]
    others: tuple[Any, ...] = struct.field(pytree_node=False)
    structure: Any = struct.field(pytree_node=False)

    @classmethod
    def of(cls, policy: Policy) -> "_Split":
        leaves, structure = jax.tree.flatten(policy)
        arrays = [leaf if _is_array(leaf) else None for leaf in leaves]
        return cls(arrays, tuple(None if _is_array(x) else x for x in leaves), structure)

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, PyTree]:
        return self._joined().act(key, obs, memory)

    def perceive(self, env: Env, world: World, obs: Obs) -> PyTree:
        return self._joined().perceive(env, world, obs)

    def _joined(self) -> Any:
        leaves = (b if a is None else a for a, b in zip(self.arrays, self.others, strict=True))
        return jax.tree.unflatten(self.structure, leaves)


class _Current(Policy):
    """A function, with what it read when the call began."""

    policy: Policy
    captured: Captured

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, PyTree]:
        return self.captured.call(_action_of, self.policy, key, obs), memory, None


def _action_of(policy: Policy, key: Array, obs: Obs) -> Action:
    return policy.act(key, obs, None)[0]


def random_policy(env: Env, *, legal: bool | None = None) -> _Random:
    """A policy that samples the action space. It can also be called as `policy(key, obs)`.

    With `legal`, it samples among the actions that the environment's `action_mask` allows. That
    is the default in a game with turns.
    """
    env = prepare(env, may_be_batched=True)
    in_turns = takes_turns(env)
    return _LegalRandom(env, in_turns) if legal or (in_turns and legal is None) else _Random(env)


def as_policy(policy: Any, env: Env | None = None, *, obs: Obs = None) -> Policy:
    """Check a policy's signature, and turn a plain function into a `Policy`.

    Given the `env` that it will play on, or else the shapes of one world's `obs`, the values that a
    function reads besides its arguments are captured as they are now, and become the policy's
    weights.
    """
    if isinstance(policy, _Current):
        if is_traced(policy) or (env is None and obs is None):
            return policy
        policy = policy.policy
    policy = _checked(policy)
    function = policy._joined() if isinstance(policy, _Split) else policy
    if not isinstance(function, _Function) or not may_change(function.function):
        return policy
    if env is not None:
        obs = obs_shapes(env)
    if obs is None:
        return policy
    return _Current(policy, capture(_action_of, policy, _key.eval_shape(), obs))


@jax.jit
def _key() -> Array:
    return jax.random.wrap_key_data(jax.numpy.zeros(2, np.uint32), impl="threefry2x32")


def _checked(policy: Any) -> Policy:
    if isinstance(policy, Policy):
        _check_signature(policy.act, f"{type(policy).__name__}.act", "key", "obs", "memory")
        if isinstance(policy, _Function | _Random | _Split):
            return policy
        if any(map(_is_mixed, jax.tree.leaves(policy, is_leaf=lambda part: part is not policy))):
            return _Split.of(policy)
        leaves, structure = jax.tree.flatten(policy)
        weights = [_as_weight(policy, leaf) for leaf in leaves]
        is_same = all(map(operator.is_, weights, leaves))
        return policy if is_same else jax.tree.unflatten(structure, weights)
    if not callable(policy) or isinstance(policy, type):
        raise TypeError(
            "policy must be a function policy(key, obs) -> action or an instance of jvec.Policy, "
            f"got {policy!r:.200}"
        )
    if policy is random_policy:
        raise TypeError("policy must be jvec.random_policy(env), not random_policy itself")
    _check_signature(policy, "a policy function", "key", "obs")
    # The arrays of a callable pytree, such as jax.tree_util.Partial, are traced like weights.
    if _is_mixed(policy):
        return _Split.of(_Function(policy, type(policy)))
    is_pytree = all(map(is_numeric, jax.tree.leaves(policy)))
    return _Function(policy if is_pytree else jax.tree_util.Partial(policy), type(policy))


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray)


def _is_mixed(tree: PyTree) -> bool:
    leaves = jax.tree.leaves(tree)
    return any(map(_is_array, leaves)) and not all(map(is_numeric, leaves))


def _as_weight(policy: Policy, leaf: Any) -> Any:
    if not is_numeric(leaf):
        raise TypeError(
            f"{type(policy).__name__} holds {leaf!r:.200}, which is not an array; "
            "declare that field with flax.struct.field(pytree_node=False)"
        )
    is_weak = isinstance(leaf, int | float) or getattr(leaf, "weak_type", False)
    return as_arrays(leaf) if is_weak and not is_traced(leaf) else leaf


def _check_signature(function: Callable[..., Any], name: str, *arguments: str) -> None:
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-in callables have none
        return
    try:
        bound = signature.bind(*arguments).arguments
    except TypeError:
        bound = None
    if bound is None or (bound.get("key"), bound.get("obs")) == ("obs", "key"):
        raise TypeError(f"{name} must take ({', '.join(arguments)}), but it takes {signature}")
