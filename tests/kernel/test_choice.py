"""Which back end runs, and what is said about it."""

import copy
import inspect
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jvec
from jvec._cli import main
from jvec._kernel.cpu import machine, runtime
from jvec.interop import to_gymnasium, to_gymnasium_vector, to_pettingzoo

from helpers import Counter, Walk, assert_same, constant, play

pytestmark = pytest.mark.slow

STILL = constant(np.zeros(3, np.float32))


class Solver(Walk):
    def step(self, key, world, action):
        action = jnp.linalg.solve(jnp.eye(3) + world["position"], action)  # the line to name
        return super().step(key, world, action)

    def render(self, world):
        return np.zeros((2, 2, 3), np.uint8)


class Chatty(Walk):
    def step(self, key, world, action):
        jax.debug.callback(lambda _: None, action)  # the line to name
        return super().step(key, world, action)


class Narrow(Walk):
    def step(self, key, world, action):
        action = action.astype(jnp.float8_e5m2).astype(jnp.float32)  # the line to name
        return super().step(key, world, action)


class Vast(Walk):
    def step(self, key, world, action):
        action += jnp.arange(2**21).sum()  # the line to name
        return super().step(key, world, action)


def has_kernel(function, *arguments, **options):
    return "jvec_kernel" in jax.jit(function).trace(*arguments).lower(**options).as_text()


def calls(backend, env=None):
    env = env or Walk()
    state = jvec.reset(env, 0, 4)
    learner = jvec.learn.PPO(env, num_envs=4, rollout_length=4, backend=backend)
    return {
        "rollout": lambda: jvec.rollout(env, STILL, state, 3, backend=backend),
        "step": lambda: jvec.step(env, state, jnp.zeros((4, 3)), backend=backend),
        "evaluate": lambda: jvec.evaluate(env, STILL, range(4), backend=backend),
        "update": lambda: learner.update(learner.init(0)),
        "learner's evaluate": lambda: learner.evaluate(learner.init(0), range(4)),
    }


@pytest.mark.parametrize("name", ["rollout", "step", "evaluate", "update", "learner's evaluate"])
def test_each_call_follows_its_backend(name):
    assert has_kernel(calls("auto")[name])
    assert not has_kernel(calls("xla")[name])
    with pytest.raises(ValueError, match=r'Solver.* cannot run with backend="kernel"'):
        calls("kernel", Solver())[name]()


def test_collect_and_the_views_follow_their_backend(tmp_path):
    def view(make, action, **options):
        env = make(Solver(), backend="kernel", **options)
        env.reset(seed=0)
        env.step(action)

    state, budget = jvec.reset(Solver(), 0), {"frames_per_batch": 1, "total_frames": 1}
    for call in [
        lambda: jvec.collect(Solver(), STILL, state, **budget, backend="kernel"),
        lambda: jvec.save_gif(Solver(), STILL, state, tmp_path / "a.gif", backend="kernel"),
        lambda: view(to_gymnasium, np.zeros(3)),
        lambda: view(to_gymnasium_vector, np.zeros((2, 3)), num_envs=2),
        lambda: view(to_pettingzoo, {"agent_0": np.zeros(3)}),
    ]:
        with pytest.raises(ValueError, match='cannot run with backend="kernel"'):
            call()


@pytest.mark.parametrize(
    ("kind", "cause"),
    [(Solver, "lapack"), (Chatty, "debug_callback"), (Narrow, "f8E5M2"), (Vast, "too large")],
)
def test_what_a_kernel_cannot_run_is_named_with_its_line(kind, cause):
    place = f"test_choice.py:{inspect.getsourcelines(kind)[1] + 2}"
    with pytest.raises(ValueError, match=f"{cause}.*{place}"):
        play(kind(), 2, 2, backend="kernel")
    assert jvec.explain(kind()).startswith("xla: ")
    assert place in jvec.explain(kind())
    assert_same(play(kind(), 2, 2), play(kind(), 2, 2, backend="xla"), 0)


def test_a_program_of_too_many_operations_goes_to_xla():
    class Long(Counter):
        def step(self, key, world, action):
            spin = jax.jit(
                lambda x: jax.lax.fori_loop(0, 100, lambda _, x: x * x + 1, x, unroll=100)
            )
            x = world + jnp.arange(24)
            for _ in range(1500):
                x = spin(x)
            return x.sum(), 1.0, False

    assert "too large" in jvec.explain(Long())


def test_auto_leaves_to_xla_what_it_does_with_less_work():
    class Painter(Counter):
        def observe(self, world):
            return jnp.zeros(1000).at[world * jnp.arange(100)].subtract(1)

    assert "`scatter` would try 100,000 places" in jvec.explain(Painter())
    assert_same(play(Painter(), 4, 2, backend="kernel"), play(Painter(), 4, 2))


def test_a_policy_that_a_kernel_cannot_run_stays_outside():
    def policy(key, obs):
        return jax.pure_callback(np.negative, obs["noise"], obs["noise"], vmap_method="expand_dims")

    assert "because `pure_callback` is not supported" in jvec.explain(Walk(), policy)
    assert_same(
        play(Walk(), 7, 3, policy, backend="kernel"), play(Walk(), 7, 3, policy, backend="xla")
    )


def test_a_misspelt_backend(monkeypatch):
    with pytest.raises(ValueError, match=r"backend cannot be 'kernal'. Did you mean 'kernel'"):
        play(Walk(), 1, backend="kernal")
    for make in (jvec.learn.PPO, to_gymnasium):
        with pytest.raises(ValueError, match="backend cannot be None"):
            make(Walk(), backend=None)
    monkeypatch.setenv("JVEC_BACKEND", "XLA")
    with pytest.raises(ValueError, match=r"JVEC_BACKEND cannot be 'XLA'. Did you mean 'xla'"):
        play(Walk(), 1)


def test_the_switch_reaches_functions_that_were_compiled_before_it(monkeypatch):
    monkeypatch.setenv("JVEC_BACKEND", "auto")
    function = jax.jit(calls("auto")["rollout"])
    assert has_kernel(function)
    jvec.set_backend("xla")
    assert not has_kernel(function)
    assert jvec.explain(Walk()).startswith("xla: ")
    assert has_kernel(calls("kernel")["rollout"])
    jvec.set_backend("kernel")
    assert "a rollout raises" in jvec.explain(Solver())


def total_reward(scale, backend):
    state = jvec.reset(Walk(), 0, 4)
    policy = constant(np.ones(3, np.float32))
    return jvec.rollout(Walk(scale=scale), policy, state, 4, backend=backend)[1].reward.sum()


def test_derivatives_export_and_other_platforms_take_the_plain_program():
    def kernel(scale):
        return total_reward(scale, "kernel")

    assert has_kernel(kernel, 0.1)
    assert not has_kernel(kernel, 0.1, lowering_platforms=("cuda",))
    assert not has_kernel(jax.value_and_grad(kernel), 0.1)
    assert jax.grad(kernel)(0.1) == jax.grad(total_reward)(0.1, "xla") == 4 * 3 * (1 + 2 + 3 + 4)
    assert jax.jacfwd(kernel)(0.1) == 120
    exported = jax.export.export(jax.jit(kernel))(0.1)
    assert "jvec_kernel" not in exported.mlir_module()
    assert exported.call(0.1) == pytest.approx(kernel(0.1))


def test_checkify_sees_inside_the_environment():
    class Root(Counter):
        def step(self, key, world, action):
            return world + 1, jnp.nan_to_num(jnp.sqrt(1.0 - world)), False

    run = checkify.checkify(lambda: play(Root(), 3, 2, backend="kernel"), checkify.nan_checks)
    assert "nan generated by primitive: sqrt" in run()[0].get()


def test_disable_jit_gives_concrete_values():
    seen = []

    def policy(key, obs):
        seen.append(int(obs))
        return 0

    with jax.disable_jit():
        play(Counter(), 4, policy=policy, backend="kernel")
    assert seen == [0, 1, 2, 0]


def test_what_a_callers_jit_drops_is_not_written():
    def rewards(state):
        return jvec.rollout(Walk(), STILL, state, 1000)[1].reward

    memory = jax.jit(rewards).lower(jvec.reset(Walk(), 0, 100)).compile().memory_analysis()
    assert memory.temp_size_in_bytes < memory.output_size_in_bytes / 10


@pytest.mark.parametrize("stage", ["the runtime", "a kernel"])
def test_where_code_cannot_be_linked(stage, monkeypatch, caplog):
    def refuse(*_):
        raise RuntimeError("Cannot allocate executable memory")

    class Fresh(Counter):
        """Code that is loaded already would need no linker."""

        def observe(self, world):
            return world + 70_001 + len(stage)

    runtime.get()
    monkeypatch.setattr(machine.binding().JITLibraryBuilder, "link", refuse)
    if stage == "the runtime":
        monkeypatch.setattr(runtime, "_make_runtime", runtime.Runtime)
    assert play(Fresh(), 4, 2).t[:, 0].tolist() == [0, 1, 2, 0]
    view = to_gymnasium(Fresh())
    assert view.reset(seed=0)[0] + 1 == view.step(0)[0]
    cause = "LLVM cannot link the code .Cannot allocate executable memory"
    assert re.search(cause, jvec.explain(Fresh()) if stage == "the runtime" else caplog.text)
    with pytest.raises(ValueError, match=f'backend="kernel": {cause}'):
        play(Fresh(), 4, 2, backend="kernel")


def test_without_llvmlite():
    program = """
import sys
sys.modules["llvmlite"] = None
import jvec
env = jvec.make("CartPole-v1")
policy, state = jvec.random_policy(env), jvec.reset(env, 0, 2)
print(jvec.explain(env), jvec.rollout(env, policy, state, 3)[1].reward.sum())
jvec.rollout(env, policy, state, 3, backend="kernel")
"""
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=120
    )
    assert ran.stdout.startswith("xla: CartPole runs on XLA, because llvmlite cannot be imported")
    assert ran.stdout.endswith(" 6.0\n")
    assert 'backend="kernel": llvmlite cannot be imported' in ran.stderr


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("worlds", [5, 40_000], ids=["without JAX", "on threads"])
def test_a_view_steps_alike_on_both_and_after_a_copy(mode, worlds):
    views = [
        to_gymnasium_vector("CartPole-v1", worlds, autoreset_mode=mode, backend=b, max_steps=4)
        for b in ("kernel", "xla")
    ]
    for view in views:
        view.reset(seed=0)
    for t in range(9):
        views += [copy.deepcopy(views[0])] * (t == 3)
        first, *others = (view.step(np.arange(worlds) % 2)[:4] for view in views)
        for other in others:
            assert_same(first, other)


def test_a_view_still_passes_on_a_parameter_called_backend():
    class Engine(Counter):
        backend: str = jvec.parameter("rigid", static=True)

        def observe(self, world):
            return jnp.int32(len(self.backend))

    assert to_gymnasium(Engine(), backend="soft").reset(seed=0)[0] == 4


def test_a_run_keeps_its_backend_and_may_change_it(tmp_path, capsys):
    train = ["train", "CartPole-v1", "--out", str(tmp_path), "--eval-seeds", "0", "--quiet"]
    sizes = ["--num-envs", "4", "--rollout-length", "4", "--total-frames", "32"]
    main([*train, *sizes, "--stop-at", "16", "--backend", "xla"])
    assert jvec.learn.open_run(tmp_path)[0].backend == "xla"
    main([*train, "--resume", "--backend", "kernel"])
    assert jvec.learn.open_run(tmp_path)[0].backend == "kernel"
    main(["eval", str(tmp_path), "--seeds", "3", "--backend", "xla"])
    main(["bench", "Catch-v0", "--batch-sizes", "2", "--backend", "xla", "--json"])
    assert '"backend": "xla"' in capsys.readouterr().out
