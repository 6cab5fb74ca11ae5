"""Policies, written for one world."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
from flax import struct
from jax import Array

from jvec._core import spaces
from jvec._core.arguments import is_traced
from jvec._core.env import Env, as_arrays
from jvec._core.node import Node
from jvec._core.parameters import is_numeric, prepare


class Policy(Node):
    """A policy whose fields are its weights, so that new weights never recompile."""

    def act(self, key: Array, obs: Any, memory: Any) -> tuple[Any, Any, Any]:
        """Return `action, memory, extras` for one world."""
        raise NotImplementedError(f"{type(self).__name__} must define act(key, obs, memory)")


PolicyLike = Policy | Callable[[Array, Any], Any]


class _Function(Policy):
    function: Any  # a callable pytree
    kind: type = struct.field(pytree_node=False)  # its class, for the reason that Node gives

    def act(self, key: Array, obs: Any, memory: Any) -> tuple[Any, Any, Any]:
        return self.function(key, obs), memory, None


class _Random(Policy):
    env: Env  # not its space, whose bounds may be traced parameters

    def __call__(self, key: Array, obs: Any) -> Any:
        return spaces.sample(self.env.action_space, key)

    def act(self, key: Array, obs: Any, memory: Any) -> tuple[Any, Any, Any]:
        return self(key, obs), memory, None


def random_policy(env: Env) -> _Random:
    """A policy that samples the action space. It can also be called as `policy(key, obs)`."""
    return _Random(prepare(env, may_be_batched=True))


def as_policy(policy: Any) -> Policy:
    """Check a policy's signature, and turn a plain function into a `Policy`."""
    if isinstance(policy, Policy):
        _check_signature(policy.act, f"{type(policy).__name__}.act", "key", "obs", "memory")
        if isinstance(policy, _Random):
            return policy
        return jax.tree.map(lambda leaf: _as_weight(policy, leaf), policy)
    if not callable(policy) or isinstance(policy, type):
        raise TypeError(
            "policy must be a function policy(key, obs) -> action or an instance of jvec.Policy, "
            f"got {policy!r:.200}"
        )
    if policy is random_policy:
        raise TypeError("policy must be jvec.random_policy(env), not random_policy itself")
    _check_signature(policy, "a policy function", "key", "obs")
    # The arrays of a callable pytree, such as jax.tree_util.Partial, are traced like weights.
    is_pytree = all(map(is_numeric, jax.tree.leaves(policy)))
    return _Function(policy if is_pytree else jax.tree_util.Partial(policy), type(policy))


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
