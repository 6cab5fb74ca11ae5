"""PPO on Gymnasium's LunarLander, with the options of jvec's preset in each library."""

from typing import Any

from contenders import Work

ID = "LunarLander-v3"


def with_jvec(workers: int) -> Work:
    import jax

    import jvec

    learner = jvec.learn.make(ID, host=True, workers=workers)
    state = learner.init(0)

    def run() -> list[Any]:
        nonlocal state
        state = jax.block_until_ready(learner.update(state))[0]
        return []

    return Work(run, close=learner.env.close)


def with_sb3(options: dict[str, Any], in_processes: bool, threads: int) -> Work:
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common import env_util, vec_env

    torch.set_num_threads(threads)
    vector = vec_env.SubprocVecEnv if in_processes else vec_env.DummyVecEnv
    forked = {"start_method": "fork"} if in_processes else {}
    envs = env_util.make_vec_env(ID, options["num_envs"], vec_env_cls=vector, vec_env_kwargs=forked)
    frames = options["num_envs"] * options["rollout_length"]
    model = PPO(
        "MlpPolicy",
        vec_env.VecNormalize(envs),
        n_steps=options["rollout_length"],
        n_epochs=options["epochs"],
        batch_size=frames // options["minibatches"],
        policy_kwargs={"net_arch": options["hidden"]},
        device="cpu",
    )

    def run() -> list[Any]:
        model.learn(frames, reset_num_timesteps=False)
        return []

    return Work(run, close=envs.close)
