"""Two processes, joined by jax.distributed, roll out one global batch.

Run with no arguments, this starts both on this machine. On a cluster, run it once on each host:

    python several_processes.py --coordinator HOST_0:PORT --processes 4 --index 0
"""

import argparse
import socket
import subprocess
import sys

import jax
import numpy as np
from jax.experimental import multihost_utils

import jvec


def work(coordinator, processes, index, worlds, batches):
    jax.distributed.initialize(
        coordinator,
        processes,
        index,
        coordinator_bind_address=coordinator,
        heartbeat_timeout_seconds=10,  # if a process dies, the others stop about this much later
        shutdown_timeout_seconds=30,
    )
    # Every process runs the same program with the same seed. jax.devices() spans all of them.
    env = jvec.make("CartPole-v1")
    policy = jvec.random_policy(env)
    state = alone = jvec.reset(env, 0, worlds)
    for batch in range(batches):
        state, traj = jvec.rollout(env, policy, state, 64, devices=jax.devices())
        held = sum(shard.data.shape[1] for shard in traj.reward.addressable_shards)

        # Gathering is only for this comparison: a learner would use the shards where they are.
        whole = multihost_utils.process_allgather(traj, tiled=True)
        alone, expected = jvec.rollout(env, policy, alone, 64)
        for got, wanted in zip(jax.tree.leaves(whole), jax.tree.leaves(expected), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)
        print(
            f"process {index} holds {held} of {worlds} worlds; batch {batch} equals one process's",
            flush=True,
        )

    result = jvec.evaluate(env, policy, range(worlds), devices=jax.devices())
    print(multihost_utils.process_allgather(result, tiled=True).summary())


def launch(processes, arguments):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        coordinator = f"127.0.0.1:{unused.getsockname()[1]}"
    command = [sys.executable, __file__, *arguments, "--coordinator", coordinator, "--index"]
    children = [subprocess.Popen([*command, str(index)]) for index in range(processes)]
    sys.exit(any([child.wait() for child in children]))  # noqa: C419 (wait for every one)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coordinator")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--index", type=int)
    parser.add_argument("--worlds", type=int, default=64)
    parser.add_argument("--batches", type=int, default=2)
    options = parser.parse_args()
    if options.coordinator is None:
        launch(options.processes, sys.argv[1:])
    else:
        work(**vars(options))
