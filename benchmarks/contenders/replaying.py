"""DQN on CartPole and SAC on Pendulum, with the same networks and hyperparameters in each library.

Each makes one gradient step on 256 transitions for each step of all its worlds, with two hidden
layers of ReLUs. sbx's DQN is not double, so it does less.
"""

from typing import Any

from contenders import Work

IDS = {"DQN": "CartPole-v1", "SAC": "Pendulum-v1"}
WORLDS, STEPS, BATCH, BUFFER, RATE, TAU = 16, 256, 256, 2**17, 3e-4, 0.005
SIZES = {"buffer_size": BUFFER, "batch_size": BATCH, "learning_rate": RATE}


def with_jvec(algorithm: str, width: int) -> Work:
    import jvec

    from contenders.compiled import compiled_work

    learner = getattr(jvec.learn, algorithm)(
        jvec.make(IDS[algorithm]),
        **SIZES,
        **({"target_period": 1} if algorithm == "DQN" else {}),
        num_envs=WORLDS,
        rollout_length=1,
        gradient_steps=1,
        warmup_frames=0,
        hidden=(width, width),
        tau=TAU,
    )
    return compiled_work(lambda own, state: own.train(state, STEPS), learner, learner.init(0))


def with_rejax(algorithm: str, width: int) -> Work:
    import rejax

    from contenders.training import iterate_rejax

    assert algorithm == "SAC" or width == 64, "rejax's DQN has no other width"
    learner = getattr(rejax, algorithm).create(
        env=IDS[algorithm],
        **SIZES,
        **({"hidden_layer_sizes": (width, width)} if algorithm == "SAC" else {}),
        num_envs=WORLDS,
        fill_buffer=0,
        polyak=1 - TAU,
        agent_kwargs={"activation": "relu"},
    )
    return iterate_rejax(learner, STEPS)


def with_sbx(algorithm: str, width: int, burst: int) -> Work:
    """It collects `burst` steps, and then makes as many gradient steps in one compiled call."""
    import sbx
    from stable_baselines3.common.env_util import make_vec_env

    model = getattr(sbx, algorithm)(
        "MlpPolicy",
        make_vec_env(IDS[algorithm], WORLDS, seed=0),
        **SIZES,
        learning_starts=0,
        train_freq=burst,
        gradient_steps=burst,
        policy_kwargs={"net_arch": [width, width]},
    )

    def run() -> list[Any]:
        model.learn(WORLDS * STEPS, reset_num_timesteps=False)
        return []

    return Work(run)


def with_full_buffer(frames: int) -> Work:
    """Breakout's preset, updated in place as `learn.run` does it."""
    import jax

    import jvec

    learner = jvec.learn.make(
        "MinAtar/Breakout-v1", "dqn", buffer_size=frames, warmup_frames=frames
    )
    update, state = jax.jit(learner.update, donate_argnums=0), learner.init(0)

    def run() -> list[Any]:
        nonlocal state
        state = jax.block_until_ready(update(state))[0]
        return []

    while state.buffer.size < frames:
        run()
    return Work(run)
