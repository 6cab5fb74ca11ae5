"""What a run keeps beside its checkpoints: the best weights, each agent's return, and logs."""

import struct
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.struct import PyTreeNode, field
from tensorboardX.proto.event_pb2 import Event

import jvec
from jvec import learn, trajectories


class Bet(jvec.Env):
    """One step, in which two players are paid their actions."""

    action_space = property(lambda self: jvec.Box(-9, 9, (2,)))

    def reset(self, key):
        return jnp.zeros(2)

    def step(self, key, world, action):
        return action, action, True

    def observe(self, world):
        return world

    def info(self, world):
        return {"first": {"wins": world[0] > 2}, "bets": world}


class Fixed(jvec.Policy):
    bets: jax.Array

    def act(self, key, obs, memory):
        return self.bets, memory, None


class Progress(NamedTuple):
    params: jax.Array
    updates: jax.Array


class Scripted(PyTreeNode):
    """Its mean return is 1, 3, 2 and then 0."""

    env: jvec.Env = Bet()
    total_frames: int = field(pytree_node=False, default=4)
    frames_per_update = 1

    def init(self, key):
        return Progress(jnp.zeros(2), 0)

    def update(self, state, *, devices=None):
        bets = jnp.array([[1.0, 1], [4, 2], [2, 2], [5, -5]])[state.updates]
        _, traj = jvec.rollout(self.env, Fixed(bets), jvec.reset(self.env, 0, 1), 1)
        metrics = {"episodes": trajectories.episode_stats(traj)}
        return Progress(bets, state.updates + 1), metrics | {
            "info": trajectories.episode_info(traj)
        }

    def policy(self, state, *, greedy=True):
        return Fixed(state.params)


def test_the_best_weights_outlast_worse_ones_and_a_resume(tmp_path):
    learn.run(Scripted(), tmp_path, eval_seeds=2, stop_at=2, keep=1)
    learn.run(Scripted(), tmp_path, resume=True)
    assert learn.open_run(tmp_path, Scripted())[1].params.tolist() == [5, -5]
    best = learn.open_run(tmp_path, Scripted(), best=True)[1]
    assert (best.params.tolist(), best.updates) == ([4, 2], 2)

    row = learn.read_metrics(tmp_path)[-1]
    for name in ("mean_return", "eval_return"):
        assert [row[name + agent] for agent in ("", "/0", "/1")] == [0, 5, -5]
    for name in ("info/first/wins", "eval_info/first/wins"):
        assert [row[name] for row in learn.read_metrics(tmp_path)] == [0, 1, 0, 1]

    learn.run(Scripted(), tmp_path, overwrite=True, eval_seeds=0)
    with pytest.warns(UserWarning, match="has no best weights"):
        assert learn.open_run(tmp_path, Scripted(), best=True)[1].updates == 4


def test_anothers_files_with_our_names_stay(tmp_path):
    names = "options.toml", "timings.jsonl", "best-evaluated"
    for name in names:
        (tmp_path / name).write_text("mine\n")
    learn.run(Scripted(), tmp_path, eval_seeds=2)
    assert [(tmp_path / name).read_text() for name in names] == ["mine\n"] * 3
    assert learn.open_run(tmp_path, Scripted(), best=True)[1].updates == 2


def test_tensorboard(tmp_path):
    learn.run(Scripted(), tmp_path, eval_seeds=2, tensorboard=True)
    (file,) = (tmp_path / "tensorboard").iterdir()
    data, points = file.read_bytes(), []
    while data:  # a length, its checksum, an event and its checksum
        (size,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        points += [
            (event.step, x.simple_value) for x in event.summary.value if x.tag == "eval_return"
        ]
    assert points == [(1, 1), (2, 3), (3, 2), (4, 0)]


@pytest.mark.parametrize("backend", ["kernel", "xla"])
def test_an_evaluation_has_the_last_info_and_one_saved_without_it_opens(backend, tmp_path):
    env = Bet()
    result = jvec.evaluate(env, jvec.random_policy(env), range(200), num_envs=70, backend=backend)
    np.testing.assert_array_equal(result.info["first/wins"], result.returns[:, 0] > 2)
    np.testing.assert_array_equal(result.info["bets"], result.returns)
    learn.save(tmp_path, result.replace(info={}))
    np.testing.assert_array_equal(learn.load(tmp_path, result).returns, result.returns)
