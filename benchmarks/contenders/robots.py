"""MuJoCo tasks and robots. Each run plays random actions from fresh starts, and no fall ends it.

An `id` is jvec's. For jvec and MuJoCo it may also be an MJCF file, whose robot starts in its first
keyframe, with controls up to `_REACH` from that keyframe's. Only Playground's tasks do end at a
fall, and start again, where the contender knows the task.
"""

import os
import re
from typing import Any

import numpy as np

from contenders import Work
from contenders.on_host import vector_work

_CAN_FALL = ("Ant-v5", "Hopper-v5", "Humanoid-v5", "Walker2d-v5")
_REACH, _SUBSTEPS = 0.3, 5


def _options(id: str) -> dict[str, Any]:
    return {"terminate_when_unhealthy": False} if id in _CAN_FALL else {}


def reference_name(id: str) -> str:
    """What EnvPool and Playground call a task of dm_control's or Playground's."""
    family, _, task = id.removesuffix("-v0").partition("/")
    return task if family == "Playground" else re.sub("[-_]", "", task.title())


def _restarting(work: Work, envs: Any) -> Work:
    def run() -> Any:
        envs.reset()
        return work.run()

    return work._replace(run=run)


def _starts(id: str, worlds: int) -> tuple[Any, np.ndarray]:
    """Gymnasium's task, and `[world, nq + nv]`."""
    import gymnasium

    task: Any = gymnasium.make(id).unwrapped
    return task, np.array([task.reset(seed=i) and task.state_vector() for i in range(worlds)])


def _home(path: str) -> tuple[Any, Any]:
    """MuJoCo's model and data."""
    import mujoco

    model = mujoco.MjModel.from_xml_path(path)
    mujoco.mj_resetDataKeyframe(model, data := mujoco.MjData(model), 0)
    return model, data


def _robot(path: str) -> Any:
    import jax.numpy as jnp

    import jvec

    model, (_, home) = jvec.physics.load(path), _home(path)

    class Robot(jvec.Env):
        action_space = jvec.Box(home.ctrl - _REACH, home.ctrl + _REACH)

        def reset(self, key: Any) -> Any:
            return jnp.array(home.qpos), jnp.array(home.qvel)

        def observe(self, world: Any) -> Any:
            return jnp.concatenate(world)

        def step(self, key: Any, world: Any, action: Any) -> Any:
            data = jvec.physics.step(model, world[0], world[1], action, _SUBSTEPS)
            return (data.qpos, data.qvel), 0.0, data.diverged

    return Robot()


def with_jvec(id: str, worlds: int, length: int, backend: Any) -> Work:
    import jax

    import jvec

    from contenders.compiled import compiled_work
    from contenders.with_jvec import keep

    def run(env: jvec.Env, state: jvec.State) -> Any:
        policy = jvec.random_policy(env)
        return state, jvec.rollout(env, policy, state, length, record=keep, backend=backend)[1]

    env = _robot(id) if id.endswith(".xml") else jvec.make(id, **_options(id))
    state = jvec.reset(env, 0, worlds)
    jax.clear_caches()  # `reset` has traced the step, and compiling should count that
    return compiled_work(run, env, state)


def _bare_physics(id: str, worlds: int) -> tuple[Any, np.ndarray, int, Any]:
    """MuJoCo's model, `[world, nq + nv]`, the substeps, and the least and greatest controls."""
    if id.endswith(".xml"):
        model, home = _home(id)
        starts = np.tile(np.r_[home.qpos, home.qvel], (worlds, 1))
        return model, starts, _SUBSTEPS, (home.ctrl - _REACH, home.ctrl + _REACH)
    if id.endswith("-v5"):
        task, starts = _starts(id, worlds)
        return task.model, starts, task.frame_skip, task.model.actuator_ctrlrange.T

    import jvec

    from reference_models import dm_control_task, playground_model

    env: Any = jvec.make(id)
    if id.startswith("dm_control/"):
        task = dm_control_task(id)
        starts = np.array([task.reset() and task.physics.get_state() for _ in range(worlds)])
        model = task.physics.model.ptr
        return model, starts, env.frame_skip, model.actuator_ctrlrange.T
    model, world = playground_model(id), jvec.reset(env, 0, worlds).world
    is_legged = hasattr(env, "standing_pose")
    middle = env.standing_pose if is_legged else model.key("home").ctrl
    reach = env.action_scale * (1 if is_legged else 4)  # the Panda's targets take a random walk
    return model, np.c_[world.qpos, world.qvel], env.frame_skip, (middle - reach, middle + reach)


def with_mujoco(id: str, worlds: int, length: int) -> Work:
    """Its threaded `rollout`, which computes no observation or reward."""
    import mujoco
    from mujoco import rollout

    model, starts, substeps, (low, high) = _bare_physics(id, worlds)
    pool = rollout.Rollout(nthread=(threads := len(os.sched_getaffinity(0))))
    data = [mujoco.MjData(model) for _ in range(threads)]
    starts, generator = np.c_[np.zeros(worlds), starts], np.random.default_rng(0)

    def run() -> list[np.ndarray]:
        actions = generator.uniform(low, high, (worlds, length, model.nu))
        return [pool.rollout(model, data, starts, np.repeat(actions, substeps, 1))[0]]

    return Work(run, close=pool.close)


def with_envpool(id: str, worlds: int, length: int) -> Work:
    import envpool

    name = id if id.endswith("-v5") else f"{reference_name(id)}-v1"
    envs = envpool.make_gymnasium(name, num_envs=worlds, seed=0, **_options(id))
    return _restarting(vector_work(envs, envs.action_space, envs.reset()[0], length), envs)


def with_gymnasium(id: str, worlds: int, length: int, mode: str) -> Work:
    """Asynchronous, it has a process for each core, and plays the worlds in turns."""
    import gymnasium

    width = worlds if mode == "sync" else len(os.sched_getaffinity(0))
    envs = gymnasium.make_vec(id, width, vectorization_mode=mode, **_options(id))
    work = _restarting(vector_work(envs, envs.single_action_space, envs.reset()[0], length), envs)
    return work._replace(run=lambda: [x for _ in range(worlds // width) for x in work.run()])


def with_mjx(id: str, worlds: int, length: int) -> Work:
    """With the settings that its manual advises. It computes no observation or reward."""
    import jax
    import mujoco
    from mujoco import mjx

    task, starts = _starts(id, worlds)
    option = task.model.opt
    option.solver, option.iterations, option.ls_iterations = mujoco.mjtSolver.mjSOL_NEWTON, 1, 4
    option.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
    option.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP.value
    model, blank = mjx.put_model(task.model, impl="jax"), mjx.make_data(task.model, impl="jax")

    def start(state: Any) -> Any:
        return blank.replace(qpos=state[: model.nq], qvel=state[model.nq :])

    def step(data: Any, action: jax.Array) -> Any:
        data = data.replace(ctrl=action)
        data = jax.lax.fori_loop(0, task.frame_skip, lambda _, data: mjx.step(model, data), data)
        return data, (data.qpos, data.qvel)

    return _scanned(step, jax.vmap(start)(starts), (length, worlds), task.action_space.high)


def with_playground(id: str, worlds: int, length: int) -> Work:
    """Playground's own task, on MJX in JAX. Nothing starts again, which spares it work."""
    import jax

    from reference_models import playground_model, playground_task

    model = playground_model(id) if id.startswith("Playground/") else None
    env = playground_task(reference_name(id), model)

    def step(state: Any, action: jax.Array) -> Any:
        state = env.step(state, action)
        return state, (state.obs, state.reward, state.done)

    starts = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), worlds))
    return _scanned(step, starts, (length, worlds), np.ones(env.action_size))


def with_brax(id: str, worlds: int, length: int, pipeline: str) -> Work:
    """Brax's own task of that name, whose model and physics differ from Gymnasium's."""
    import jax
    from brax import envs

    env = envs.get_environment(id.removesuffix("-v5").lower(), backend=pipeline, **_options(id))

    def step(state: Any, action: jax.Array) -> Any:
        state = env.step(state, action)
        return state, (state.obs, state.reward, state.done)

    starts = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), worlds))
    return _scanned(step, starts, (length, worlds), np.ones(env.action_size))


def _scanned(step: Any, starts: Any, shape: tuple[int, int], bound: np.ndarray) -> Work:
    import jax

    from contenders.compiled import compiled_work

    def run(starts: Any, key: jax.Array) -> Any:
        actions = bound * jax.random.uniform(key, (*shape, len(bound)), minval=-1, maxval=1)
        return key, jax.lax.scan(jax.vmap(step), starts, actions)[1]

    return compiled_work(run, starts, jax.random.key(0))
