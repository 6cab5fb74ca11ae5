"""`jvec check`."""

import sys

import jvec
from jvec._cli.imports import Imports, in_working_folder
from jvec._cli.options import Pairs, parse_pairs
from jvec.extend import as_count
from jvec.learn import evaluate
from jvec.learn.extend import first_update, initial_state, training_row


def check(
    env: str,
    /,
    env_options: Pairs = (),
    algorithm: str | None = None,
    steps: int = 64,
    skip: tuple[str, ...] = (),
    imports: Imports = (),
) -> None:
    """Check that an environment keeps the contract, and say which back end runs it.

    Args:
        env: An environment id, or module:name of a class or a factory.
        env_options: The environment's parameters, such as max_steps=200.
        algorithm: Also make one update and one evaluation with this algorithm, or module:name.
        steps: Steps of random play in the checks that play.
        skip: Checks to leave out, such as x64.
    """
    options, steps = parse_pairs(env_options), as_count("--steps", steps)
    made = jvec.make(in_working_folder(env), **options)
    learner = algorithm and jvec.learn.make(env, algorithm, env_options=options)
    try:
        jvec.testing.check_env(made, steps=steps, skip=skip)
    except jvec.testing.EnvCheckError as error:
        sys.exit(f"jvec: {error}")  # with its advice, on a line of its own
    print(f"{env} passes every check{' that was run' * bool(skip)}.\n{jvec.explain(made)}")
    if learner:
        state, metrics = first_update(learner, initial_state(learner, 0), None)
        evaluate(learner, state, range(2), step_cap=steps * 100)
        print(f"{algorithm} updates and plays. It logs {', '.join(training_row(metrics))}.")
