"""Where experience comes from: a pure environment, or host simulators. Both are a `Source`."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

import jvec
from jvec.extend import Backend, agents_of, obs_shapes, takes_turns
from jvec.interop.host import HostEnv
from jvec.learn import blow_ups
from jvec.typing import Action, Memory, Obs, PyTree
from jvec.wrappers import AugmentObservation


class Layout(NamedTuple):
    """The form of one world's step. Each field has an entry for each group of agents."""

    rewards: PyTree
    """Their shapes, which say who the agents are."""
    seen: PyTree
    """The shapes of `"obs"`, and of any `"action_mask"` and `"global_state"`, in a dict."""
    input_space: PyTree
    """The spaces of the same."""
    action_space: PyTree


class Ending(NamedTuple):
    """Where a rollout leaves its worlds."""

    seen: Obs
    memory: Memory
    acting: PyTree
    worlds: jvec.State | None


class Explorer(jvec.Policy):
    """A policy that plays for training. It sees the dicts that `Layout.seen` describes."""

    def record(self, step: jvec.Step) -> jvec.Step:
        """What to keep of one world's step."""
        raise NotImplementedError

    def next_memory(self, extras: PyTree) -> Memory:
        """What it remembered after the step that had these extras."""
        return None

    def finish(self, traj: jvec.Step, ending: Ending) -> jvec.Step:
        """Complete a recorded rollout."""
        raise NotImplementedError


class Source(Protocol):
    is_pure: bool
    """Whether it can be traced, and so compiled, vmapped and shared among devices."""

    def acting_env(self) -> jvec.Env:
        """The environment, showing its action masks if it has any."""

    def layout(self) -> Layout: ...

    def takes_turns(self) -> bool: ...

    def check(self, num_envs: int) -> None:
        """Refuse a number of worlds that it cannot have."""

    def reset(self, key: Array, num_envs: int, memory: Memory) -> Any:
        """Fresh worlds. This much can always be traced."""

    def rollout(
        self, explorer: Explorer, worlds: Any, shape: tuple[int, int], memory: Memory
    ) -> tuple[Any, jvec.Step]:
        """The next worlds, and `shape = [time, world]` steps without episodes that blew up."""

    def evaluate(self, policy: jvec.Policy, seeds: Any, **options: Any) -> Any:
        """`jvec.evaluate`."""

    def save_video(
        self, policy: jvec.Policy, seed: int, path: os.PathLike[str], /, **options: Any
    ) -> None:
        """`jvec.save_video` from a reset. The options include `num_envs` and `memory`."""

    def close(self) -> None: ...


def as_source(
    env: jvec.Env, backend: Backend = "auto", mesh: Mesh | None = None, global_state: bool = False
) -> Source:
    """With `global_state`, training sees that too. One agent on a host sees all there is."""
    if isinstance(env, HostEnv):
        return _Host(env)
    return _Pure(env, backend, mesh, global_state)


class _Pure:
    is_pure = True

    def __init__(self, env: jvec.Env, backend: Backend, mesh: Mesh | None, central: bool) -> None:
        self._env, self._backend, self._mesh, self._central = env, backend, mesh, central

    def acting_env(self) -> jvec.Env:
        return AugmentObservation(self._env) if self._has_mask() else self._env

    def layout(self) -> Layout:
        env = self._training_env()
        return Layout(
            agents_of(self._env), obs_shapes(env), env.observation_space, env.action_space
        )

    def takes_turns(self) -> bool:
        return takes_turns(self._env)

    def check(self, num_envs: int) -> None:
        """It can have any number."""

    def reset(self, key: Array, num_envs: int, memory: Memory) -> jvec.State:
        return jvec.reset(self._training_env(), key, num_envs, memory=memory)

    def rollout(
        self, explorer: Explorer, worlds: jvec.State, shape: tuple[int, int], memory: Memory
    ) -> tuple[jvec.State, jvec.Step]:
        if worlds.batch_shape != shape[1:]:
            raise ValueError(
                f"the state has worlds of shape {worlds.batch_shape}, but num_envs is "
                f"{shape[1]}; for several states at once, use jax.vmap"
            )
        env, options = self._training_env(), {"devices": self._mesh, "backend": self._backend}
        record = jax.tree_util.Partial(_record, explorer, self._env)
        worlds, traj = jvec.rollout(env, explorer, worlds, shape[0], record=record, **options)  # type: ignore[arg-type]
        acting = None if traj.acting is None else jvec.acting(env, worlds)
        ending = Ending(jvec.observe(env, worlds), worlds.memory, acting, worlds)
        traj, has_blown_up = blow_ups.leave_out(explorer.finish(traj, ending))
        return blow_ups.abandon(worlds, has_blown_up), traj

    def evaluate(self, policy: jvec.Policy, seeds: Any, **options: Any) -> Any:
        options.setdefault("backend", self._backend)
        return jvec.evaluate(self._env, policy, seeds, **options)

    def save_video(
        self, policy: jvec.Policy, seed: int, path: os.PathLike[str], /, **options: Any
    ) -> None:
        state = jvec.reset(self._env, seed, options.pop("num_envs"), memory=options.pop("memory"))
        jvec.save_video(self._env, policy, state, path, backend=self._backend, **options)

    def close(self) -> None:
        """It holds nothing."""

    def _has_mask(self) -> bool:
        return bool(jax.tree.leaves(_first_mask.eval_shape(self._env)))

    def _training_env(self) -> jvec.Env:
        return AugmentObservation(self._env, self._has_mask(), self._central)


class _Host:
    is_pure = False

    def __init__(self, env: HostEnv) -> None:
        self._env = env
        self.check, self.close = env.check_worlds, env.close
        self.evaluate: Callable[..., Any] = env.evaluate
        self.save_video: Callable[..., None] = env.save_video

    def acting_env(self) -> jvec.Env:
        return self._env

    def layout(self) -> Layout:
        spaces = {"obs": self._env.observation_space}
        seen = jax.tree.map(lambda space: jax.ShapeDtypeStruct(space.shape, space.dtype), spaces)
        return Layout(jax.ShapeDtypeStruct((), jnp.float32), seen, spaces, self._env.action_space)

    def takes_turns(self) -> bool:
        return False

    def reset(self, key: Array, num_envs: int, memory: Memory) -> Array:
        return key  # it stands for the simulators' state

    def rollout(
        self, explorer: Explorer, key: Array, shape: tuple[int, int], memory: Memory
    ) -> tuple[Array, jvec.Step]:
        key, traj = self._env.rollout(_OnHost(explorer), key, *shape[::-1], memory=memory)
        traj, has_blown_up = _record_on_host(explorer, self._env, traj)
        self._env.abandon(has_blown_up)
        return key, traj


class _OnHost(jvec.Policy):
    explorer: Explorer

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, PyTree]:
        return self.explorer.act(key, {"obs": obs}, memory)


def _record(explorer: Explorer, env: jvec.Env, step: jvec.Step) -> jvec.Step:
    return blow_ups.mark(step, explorer.record(step), env.action_space)


@jax.jit
def _record_on_host(explorer: Explorer, env: HostEnv, traj: jvec.Step) -> tuple[jvec.Step, Array]:
    """Record all steps in one call, which a pool would do in one for each."""
    traj = traj.replace(obs={"obs": traj.obs}, next_obs={"obs": traj.next_obs})
    last = jax.tree.map(lambda x: x[-1], (traj.next_obs, explorer.next_memory(traj.extras)))
    traj = jax.vmap(jax.vmap(lambda step: _record(explorer, env, step)))(traj)
    return blow_ups.leave_out(explorer.finish(traj, Ending(*last, acting=None, worlds=None)))  # type: ignore[misc]


@jax.jit
def _first_mask(env: jvec.Env) -> PyTree:
    return env.action_mask(env.reset(jax.random.key(0)))
