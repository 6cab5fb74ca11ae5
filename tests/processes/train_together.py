"""One of two processes that share a run: `python train_together.py ADDRESS INDEX FOLDER ...`."""

import os
import signal
import sys

import jax

import jvec
from jvec import learn

SETTINGS = {"eval_seeds": 4, "eval_every": 64, "checkpoint_every": 64}


def make_learner():
    sizes = {"total_frames": 192, "num_envs": 8, "rollout_length": 4, "buffer_size": 128}
    steps = {"warmup_frames": 0, "gradient_steps": 2, "batch_size": 8, "hidden": (8,)}
    return learn.DQN(jvec.make("CartPole-v1"), **sizes, **steps, backend="xla")


def die_after_three(state, row):
    if row["update"] == 3 and jax.process_index() == 1:
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    address, index, folder, task = sys.argv[1:]
    jax.distributed.initialize(
        address, 2, int(index), coordinator_bind_address=address, heartbeat_timeout_seconds=10
    )
    if task == "die":
        learn.run(make_learner(), folder, callback=die_after_three, **SETTINGS)
    else:
        try:
            learn.run(make_learner(), folder)
        except FileExistsError as error:
            print(error)
        state = learn.run(make_learner(), folder, resume=True)
        print("worlds here:", sum(len(shard.data) for shard in state.worlds.t.addressable_shards))
