"""Train until a policy reaches a score, with each library's published settings for the task.

Those are jvec's presets, rejax's `configs`, RL Baselines3 Zoo's for sbx, and Brax's training
notebook's. Run as a module, this prints `[seconds, return]` pairs as JSON on its last line.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

EPISODES = 32
SCORES = {"CartPole": 475, "Pendulum": -200, "InvertedPendulum": 950, "HalfCheetah": 5000}
IDS = {task: f"{task}-v{5 if i > 1 else 1}" for i, task in enumerate(SCORES)}

Note = Callable[[Callable[[], float]], None]
"""Takes a function that evaluates the policy, which is not timed. It may end the process."""


def with_jvec(task: str, seed: int, note: Note) -> None:
    import jax

    import jvec

    learner = jvec.learn.make(IDS[task])
    state, seeds = learner.init(seed), range(10_000, 10_000 + EPISODES)
    for update in range(learner.num_updates):
        state, _ = jax.block_until_ready(learner.update(state))
        if update % (learner.num_updates // 32) == 0:
            note(lambda state=state: learner.evaluate(state, seeds).scores().mean())  # type: ignore[misc]


def _rejax_settings(task: str) -> tuple[str, int, dict[str, Any]]:
    """The algorithm, its iterations between evaluations, and its options."""
    if task == "CartPole":
        sizes = {"num_envs": 5, "num_steps": 100, "num_epochs": 5, "num_minibatches": 5}
        return "PPO", 10, sizes | {"learning_rate": 7.5e-4, "max_grad_norm": 0.5}
    if task == "Pendulum":
        sizes = {"num_envs": 1, "buffer_size": 10_000, "fill_buffer": 256, "batch_size": 256}
        rates = {"learning_rate": 0.01, "polyak": 0.98, "agent_kwargs": {"activation": "swish"}}
        return "SAC", 500, sizes | rates | {"normalize_observations": True}
    sizes = {"num_envs": 32, "num_steps": 32, "num_epochs": 2, "num_minibatches": 2}
    rates = {"learning_rate": 1.72e-3, "max_grad_norm": 5, "gae_lambda": 0.8}
    return "PPO", 128, sizes | rates | {"env": "brax/halfcheetah", "normalize_observations": True}


def with_rejax(task: str, seed: int, note: Note) -> None:
    import jax
    import rejax

    name, iterations, options = _rejax_settings(task)
    defaults = {"env": IDS[task], "agent_kwargs": {"activation": "tanh"}}
    learner = getattr(rejax, name).create(**defaults | options)

    @jax.jit
    def train(state: Any) -> Any:
        return jax.lax.fori_loop(0, iterations, lambda _, x: learner.train_iteration(x), state)

    @jax.jit
    def evaluate(state: Any) -> Any:
        task = learner.env, learner.env_params, EPISODES, learner.env_params.max_steps_in_episode
        return rejax.evaluate.evaluate(learner.make_act(state), state.rng, *task)[1].mean()

    state = jax.jit(learner.init_state)(jax.random.PRNGKey(seed))
    state = jax.tree.map(lambda x: x.astype(x.dtype), state)  # weak types would compile it twice
    while True:
        state = jax.block_until_ready(train(state))
        note(lambda state=state: evaluate(state))  # type: ignore[misc]


def with_sbx(task: str, seed: int, note: Note) -> None:
    import sbx
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    env = make_vec_env(IDS[task], 8 if task == "CartPole" else 1, seed)
    if task == "CartPole":
        sizes = {"n_steps": 32, "batch_size": 256, "n_epochs": 20}
        rates = {"learning_rate": 1e-3, "gamma": 0.98, "gae_lambda": 0.8}
        model, steps = sbx.PPO("MlpPolicy", env, seed=seed, **sizes, **rates), 2048
    elif task == "Pendulum":
        model, steps = sbx.SAC("MlpPolicy", env, seed=seed, learning_rate=1e-3), 500
    else:
        model, steps = sbx.SAC("MlpPolicy", env, seed=seed, learning_starts=10_000), 2000
    others = make_vec_env(IDS[task], EPISODES, 10_000)
    while True:
        model.learn(steps, reset_num_timesteps=False)
        note(lambda: evaluate_policy(model, others, EPISODES)[0])


def with_brax(task: str, seed: int, note: Note) -> None:
    """Its own task of that name, on its positional physics."""
    import jax
    from brax import envs
    from brax.training import acting
    from brax.training.agents.ppo import train

    names = "num_timesteps", "reward_scaling", "unroll_length", "num_updates_per_batch"
    names += "discounting", "entropy_cost", "batch_size"  # type: ignore[assignment]
    name, *values = {
        "InvertedPendulum": ("inverted_pendulum", 2_000_000, 10, 5, 4, 0.97, 1e-2, 1024),
        "HalfCheetah": ("halfcheetah", 50_000_000, 1, 20, 8, 0.95, 1e-3, 512),
    }[task]
    options: dict[str, Any] = dict(zip(names, values, strict=True))
    env, evaluators = envs.get_environment(name, backend="positional"), list[Any]()

    def after_a_step(_: int, make_policy: Callable[..., Any], params: Any) -> None:
        def evaluate() -> float:
            if not evaluators:
                wrapped, key = envs.training.wrap(env), jax.random.PRNGKey(0)
                evaluators.append(
                    acting.Evaluator(
                        wrapped, lambda x: make_policy(x, True), EPISODES, 1000, 1, key
                    )
                )
            return float(evaluators[0].run_evaluation(params, {})["eval/episode_reward"])

        note(evaluate)

    frames = 32 * options["batch_size"] * options["unroll_length"]  # in a step of training
    options |= {"num_envs": 2048, "num_minibatches": 32, "learning_rate": 3e-4, "seed": seed}
    options |= {"episode_length": 1000, "normalize_observations": True, "run_evals": False}
    steps = options["num_timesteps"] // frames
    train.train(env, num_evals=steps + 1, policy_params_fn=after_a_step, **options)


def main(library: str, task: str, seed: str, started: str, limit: str) -> None:
    """`started` is when the process was, by `time.time`. It stops after `limit` seconds."""
    curve, start = list[tuple[float, float]](), float(started)

    def note(evaluate: Callable[[], float]) -> None:
        nonlocal start
        paused = time.time()
        curve.append((paused - start, float(evaluate())))
        start += time.time() - paused
        if curve[-1][1] >= SCORES[task] or curve[-1][0] > float(limit):
            raise SystemExit

    try:
        globals()[f"with_{library}"](task, int(seed), note)
    finally:
        print(json.dumps(curve))


if __name__ == "__main__":
    main(*sys.argv[1:])
