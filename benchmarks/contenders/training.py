"""PPO on CartPole, with the same networks and hyperparameters in each library.

All have a separate 64 x 64 tanh actor and critic, normalise nothing but advantages, keep their
learning rate, and evaluate nothing.
"""

from typing import Any

from contenders import Work

RATE, GAMMA, LAM, CLIP, ENTROPY, VALUE, MAX_NORM = 3e-4, 0.99, 0.95, 0.2, 0.01, 0.5, 0.5
EPOCHS, MINIBATCHES, HIDDEN = 4, 4, (64, 64)


def with_jvec(worlds: int, length: int, updates: int) -> Work:
    import jvec

    from contenders.compiled import compiled_work

    learner = jvec.learn.PPO(
        jvec.make("CartPole-v1"),
        num_envs=worlds,
        rollout_length=length,
        epochs=EPOCHS,
        minibatches=MINIBATCHES,
        hidden=HIDDEN,
        activation="tanh",
        learning_rate=RATE,
        anneal=False,
        gamma=GAMMA,
        lam=LAM,
        clip=CLIP,
        entropy_weight=ENTROPY,
        value_weight=VALUE,
        max_gradient_norm=MAX_NORM,
        normalize_observations=False,
        normalize_returns=False,
    )
    return compiled_work(lambda own, state: own.train(state, updates), learner, learner.init(0))


def with_rejax(worlds: int, length: int, updates: int) -> Work:
    import rejax

    learner = rejax.PPO.create(
        env="CartPole-v1",
        num_envs=worlds,
        num_steps=length,
        num_epochs=EPOCHS,
        num_minibatches=MINIBATCHES,
        agent_kwargs={"hidden_layer_sizes": HIDDEN, "activation": "tanh"},
        learning_rate=RATE,
        gamma=GAMMA,
        gae_lambda=LAM,
        clip_eps=CLIP,
        ent_coef=ENTROPY,
        vf_coef=VALUE,
        max_grad_norm=MAX_NORM,
    )
    return iterate_rejax(learner, updates)


def iterate_rejax(learner: Any, updates: int) -> Work:
    import jax

    from contenders.compiled import compiled_work

    def train(_: None, state: Any) -> tuple[Any, None]:
        return jax.lax.fori_loop(0, updates, lambda _, s: learner.train_iteration(s), state), None

    state = jax.jit(learner.init_state)(jax.random.PRNGKey(0))
    return compiled_work(train, None, jax.tree.map(lambda x: x.astype(x.dtype), state))


def with_sb3(worlds: int, length: int, updates: int) -> Work:
    import stable_baselines3
    from stable_baselines3.common.env_util import make_vec_env

    model = stable_baselines3.PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", worlds, seed=0),
        n_steps=length,
        n_epochs=EPOCHS,
        batch_size=worlds * length // MINIBATCHES,
        policy_kwargs={"net_arch": {"pi": list(HIDDEN), "vf": list(HIDDEN)}},
        learning_rate=RATE,
        gamma=GAMMA,
        gae_lambda=LAM,
        clip_range=CLIP,
        ent_coef=ENTROPY,
        vf_coef=VALUE,
        max_grad_norm=MAX_NORM,
        device="cpu",
    )

    def run() -> list[Any]:
        model.learn(worlds * length * updates, reset_num_timesteps=False)
        return []

    return Work(run)
