"""JAX's debugging tools and transformations either work, or are refused plainly."""

import dataclasses
import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jvec
from jvec._core.support import limits
from jvec.wrappers import TransformAction

from helpers import Counter, Walk, assert_same, constant, count_compiles, play


@pytest.mark.parametrize("env", [Counter(), TransformAction(Counter(), abs)], ids=type)
def test_debug_nans_is_quiet_until_an_action_is_invalid(env):
    state = jvec.reset(env, 0)
    with jax.debug_nans(True), jax.disable_jit():
        assert jvec.step(env, state, 1)[1].reward == 1
        with pytest.raises(FloatingPointError):
            jvec.step(env, state, 7)


def test_index_checks_are_quiet():
    def run():
        result = jvec.evaluate(Walk(), jvec.random_policy(Walk()), range(7), num_envs=3)
        return result, play(Walk(), 9, 70, lazy_reset=True)

    assert checkify.checkify(run, checkify.index_checks)()[0].get() is None


def test_a_symbolic_batch_size():
    def run(keys, **options):
        state, traj = jvec.rollout(Walk(), policy, jvec.reset(Walk(), keys), 6, **options)
        return jvec.step(Walk(), state, traj.action[0])[1].reward, jvec.reset(
            Walk(), 0, keys.shape[0]
        ).t

    policy = jvec.random_policy(Walk())
    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("worlds, 2"), np.uint32)
    exported = jax.export.export(jax.jit(run))(like)
    keys = jax.random.split(jax.random.PRNGKey(0), 5)
    assert_same(exported.call(keys), run(keys))
    for function in (
        functools.partial(run, chunk_size=2),
        lambda keys: jvec.evaluate(Walk(), policy, keys).returns,
    ):
        with pytest.raises(TypeError, match="symbolic"):
            jax.export.export(jax.jit(function))(like)


def test_a_bfloat16_parameter():
    expected = play(jvec.make("CartPole-v1", masscart=2.0), 3, 2)
    assert_same(play(jvec.make("CartPole-v1", masscart=jnp.bfloat16(2)), 3, 2), expected, 0)
    traced = jax.jit(lambda mass: play(jvec.make("CartPole-v1", masscart=mass), 3, 2))
    assert_same(traced(jnp.bfloat16(2)), expected, 0.02)


def test_evaluate_has_forward_derivatives_and_says_so():
    def mean_return(scale):
        env = Walk(scale=scale, max_steps=1)
        return jvec.evaluate(env, constant(np.ones(3, np.float32)), range(2)).returns.mean()

    assert jax.jacfwd(mean_return)(0.1) == 3
    with pytest.raises(TypeError, match=r"no reverse derivative.* jvec\.rollout"):
        jax.grad(mean_return)(0.1)


class Checked(Walk):
    def __post_init__(self):
        if self.scale <= 0:
            raise ValueError("scale must be positive")


def test_a_check_in_post_init_never_meets_a_tracer():
    assert_same(play(Checked(scale=2.0), 3, 2).reward, play(Walk(scale=2.0), 3, 2).reward)
    play(jvec.Randomize(Checked(), lambda key: {"scale": jax.random.uniform(key)}), 3, 2)
    with pytest.raises(ValueError, match="scale must be positive"):
        Checked().replace(scale=-1.0)


def test_what_post_init_derives_is_derived_again_under_jit():
    class Doubled(Counter):
        pay: float = 1.0

        def __post_init__(self):
            object.__setattr__(self, "double", 2 * self.pay)

        def step(self, key, world, action):
            return world, self.double, False

    assert [play(Doubled(pay=pay), 1).reward for pay in (1.0, 3.0)] == [2, 6]


@functools.partial(jax.tree_util.register_dataclass, data_fields=["gain", "f"], meta_fields=[])
@dataclasses.dataclass(frozen=True)
class Module:
    """As in Equinox, its activation is a leaf beside its weights."""

    gain: jax.Array
    f: object

    def __call__(self, key, obs):
        return self.f(self.gain * jnp.ones(3))


class Holder(jvec.Policy):
    module: Module

    def act(self, key, obs, memory):
        return self.module(key, obs), memory, None


@pytest.mark.parametrize("wrap", [Holder, lambda module: module], ids=["field", "callable"])
def test_weights_among_functions_stay_traced(wrap):
    first, second = (wrap(Module(jnp.float32(gain), jnp.negative)) for gain in (1, 2))
    state = jvec.reset(Walk(), 0)
    jvec.rollout(Walk(), first, state, 1)
    compiles = count_compiles()
    action = jvec.rollout(Walk(), second, state, 1)[1].action
    assert (compiles, action.tolist()) == ([], [[-2] * 3])


def test_the_memory_guard_counts_the_devices_in_use(monkeypatch):
    def device(**stats):
        return types.SimpleNamespace(process_index=0, memory_stats=lambda: stats or None)

    cards, cpu = [device(bytes_limit=10**10) for _ in range(4)], device()
    monkeypatch.setattr(limits, "_free_on_host", lambda: 10**8)
    assert limits.available_bytes(cards[:1]) == 10**10
    assert limits.available_bytes(cards[:3]) == 3 * 10**10
    assert limits.available_bytes([cpu, cpu]) == 10**8

    state = jvec.reset(Walk(), 0, 10**4)
    cpus = jax.devices()[:2]
    monkeypatch.setattr(jax, "devices", lambda *_: cards)
    for devices in (None, cpus):
        with pytest.raises(MemoryError, match="100 MB is available"):
            jvec.rollout(Walk(), jvec.random_policy(Walk()), state, 1000, devices=devices)


@pytest.mark.parametrize(
    ("seeds", "options", "message"),
    [
        (range(10**12), {}, "is outside"),
        (range(2**32), {}, "Evaluating 4,294,967,296 seeds needs"),
        ([0], {"step_cap": 10**12}, "step_cap must be at most 2,147,483,647"),
    ],
)
def test_huge_evaluations_are_refused(seeds, options, message, monkeypatch):
    monkeypatch.setattr(limits, "_free_on_host", lambda: 10**10)
    with pytest.raises((ValueError, MemoryError), match=message):
        jvec.evaluate(Counter(), constant(0), seeds, **options)


def test_the_accelerators_time_loop_equals_the_cpus(monkeypatch):
    def run(scale):
        traj = play(Walk(scale=scale), 12, 3, backend="xla")
        return traj.reward.sum(), traj

    expected = jax.value_and_grad(run, has_aux=True)(2.0)
    jax.clear_caches()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda x, cpu, default: default(x))
    assert "optimization_barrier" in jax.jit(run).lower(2.0).as_text()
    assert_same(jax.value_and_grad(run, has_aux=True)(2.0), expected)
    jax.clear_caches()
