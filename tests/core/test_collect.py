import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec

from helpers import Counter, Walk, assert_same, constant, count_compiles

ZERO = constant(0)


class Five(Counter):
    @property
    def action_space(self):
        return jvec.Discrete(2, (5,))

    def step(self, key, world, action):
        return world + 1, jnp.ones(5), jnp.zeros(5, bool)

    def observe(self, world):
        return jnp.full((5, 7), world)


class Push(jvec.Policy):
    force: jax.Array

    def act(self, key, obs, memory):
        return jnp.full(3, self.force), memory, None


def counting(batch_shape=4, policy=ZERO, **options):
    options = {"frames_per_batch": 8, "total_frames": 24, **options}
    return jvec.collect(Counter(), policy, jvec.reset(Counter(), 0, batch_shape), **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("batch", "time"), [((4, 32), 2), ((), 256)])
def test_agents_are_not_frames(batch, time):
    env = Five()
    state, policy = jvec.reset(env, 0, batch), jvec.random_policy(env)
    batches = jvec.collect(env, policy, state, frames_per_batch=256, total_frames=512)
    seen = [(traj.obs.shape, traj.num_frames, batches.frames) for _, traj in batches]
    assert seen == [((time, *batch, 5, 7), 256, frames) for frames in (256, 512)]
    assert len(batches) == 2
    assert list(batches) == []


def test_batches_are_one_long_rollout():
    env, policy = Walk(), Push(0.1)
    start = jvec.reset(env, 0, 3)
    batches = jvec.collect(env, policy, start, frames_per_batch=12, total_frames=36)
    states, parts = zip(*batches, strict=True)
    end, whole = jvec.rollout(env, policy, start, 12)
    assert_same(jax.tree.map(lambda *xs: np.concatenate(xs), *parts), whole)
    assert_same(states[-1], end)
    assert batches.state is states[-1]


def test_new_weights_act_at_once_and_never_recompile():
    env, policies = Walk(), [Push(jnp.float32(force)) for force in (0.25, 0.5, 0.75)]
    state = jvec.reset(env, 0, 3)

    def record(step):
        return step.action

    compiles = count_compiles()
    batches = jvec.collect(
        env, policies[0], state, frames_per_batch=6, total_frames=18, record=record
    )
    for policy in policies:
        batches.policy = policy
        assert batches.policy is policy
        np.testing.assert_array_equal(next(batches)[1], np.full((2, 3, 3), float(policy.force)))
    assert len(compiles) == 1


@pytest.mark.parametrize(
    ("per_batch", "total", "message", "frames"),
    [
        (7, 24, "frames_per_batch from 7 to 8", 24),
        (8, 17, "total_frames from 17 to 24", 24),
        (5, 1, "from 5 to 8.*from 1 to 8", 8),
    ],
)
def test_rounding_warns_once_and_counts_truly(per_batch, total, message, frames):
    with pytest.warns(UserWarning, match=message) as caught:
        batches = counting(frames_per_batch=per_batch, total_frames=total)
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        assert sum(traj.num_frames for _, traj in batches) == frames
    assert (batches.frames, batches.total_frames, batches.frames_per_batch) == (frames, frames, 8)


def test_frames_count_past_32_bits(monkeypatch):
    lengths = []

    def skip_the_work(env, policy, state, length, **options):
        lengths.append(length)
        return state, None

    monkeypatch.setattr("jvec._core.engine.collect.rollout", skip_the_work)
    batches = counting(frames_per_batch=np.int32(2**30), total_frames=5 * 2**30)
    assert [batches.frames for _ in batches] == [n * 2**30 for n in range(1, 6)]
    assert type(batches.frames) is int
    assert set(lengths) == {2**28}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"frames_per_batch": 0}, ValueError, "frames_per_batch must be at least 1"),
        ({"total_frames": 1e6}, TypeError, "total_frames must be an integer"),
        ({"record": "obs"}, TypeError, "record must be a function"),
        ({"progress": "yes"}, TypeError, "progress must be True or False"),
        ({"policy": 3}, TypeError, "policy must be a function"),
        ({"policy": constant(np.zeros(9, int))}, ValueError, "policy's action"),
    ],
)
def test_bad_arguments_fail_at_the_call(options, error, message):
    with pytest.raises(error, match=message):
        counting(**options)


def test_tracing_is_refused():
    with pytest.raises(TypeError, match=r"use jvec\.rollout"):
        jax.jit(counting)()


def test_assignments_are_checked_and_take_effect():
    batches = counting()
    start = batches.state
    with pytest.raises(TypeError, match="policy must be"):
        batches.policy = {"weights": 1.0}
    with pytest.raises(ValueError, match=r"keep the batch shape \(4,\)"):
        batches.state = jvec.reset(Counter(), 0)
    first = next(batches)[1]
    batches.state = start
    assert_same(next(batches)[1], first)


def test_progress_is_shown_on_request_and_ends_with_the_loop(capsys):
    list(counting())
    assert capsys.readouterr() == ("", "")
    batches = counting(progress=True)
    for _ in batches:
        break
    assert "8/24 frames" in capsys.readouterr().err
    assert len(list(batches)) == 2
    out, err = capsys.readouterr()
    assert "24/24 frames" in err
    assert out == ""
