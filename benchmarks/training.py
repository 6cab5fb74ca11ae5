"""The learners' speed beside rejax, sbx and Stable-Baselines3, as a Markdown table."""

from collections.abc import Callable
from statistics import median

import tyro

import jvec

from contenders import landing, replaying
from harness import Contender, median_ratio, print_heading, print_row, race

Race = tuple[int, list[Contender]]
"""The frames in one turn, and who runs them. The first is compared with the others."""


def ppo(worlds: int, length: int, updates: int) -> Race:
    size = {"worlds": worlds, "length": length, "updates": updates}
    return worlds * length * updates, [
        Contender("jvec", "training:with_jvec", size),
        Contender("rejax", "training:with_rejax", size, "rejax"),
        Contender("Stable-Baselines3", "training:with_sb3", size, "sb3"),
    ]


def off_policy(algorithm: str, width: int) -> Race:
    size = {"algorithm": algorithm, "width": width}
    return replaying.WORLDS * replaying.STEPS, [
        Contender("jvec", "replaying:with_jvec", size),
        Contender("rejax", "replaying:with_rejax", size, "rejax"),
        Contender("sbx", "replaying:with_sbx", size | {"burst": 64}, "sb3"),
    ]


def on_host() -> Race:
    """It needs `gymnasium[box2d]`."""
    preset = jvec.learn.make(landing.ID, host=True)
    names = "num_envs", "rollout_length", "epochs", "minibatches", "hidden"
    options = {name: getattr(preset, name) for name in names}
    forms = (
        {"options": options, "in_processes": in_processes, "threads": threads}
        for in_processes, threads in ((False, 1), (False, 2), (True, 1))
    )
    return preset.frames_per_update, [
        Contender("jvec, 2 workers", "landing:with_jvec", {"workers": 2}),
        *(Contender("Stable-Baselines3", "landing:with_sb3", form, "sb3") for form in forms),
    ]


def buffers() -> Race:
    return jvec.learn.make("MinAtar/Breakout-v1", "dqn").frames_per_update, [
        Contender(f"jvec, {frames:,} frames", "replaying:with_full_buffer", {"frames": frames})
        for frames in (10**5, 10**6)
    ]


def main(
    cases: tuple[str, ...] = ("ppo", "dqn", "sac", "wide-sac", "host", "buffers"),
    worlds: int = 64,
    length: int = 128,
    updates: int = 4,
    rounds: int = 21,
) -> None:
    """Race the libraries.

    Args:
        cases: What to race.
        worlds: PPO's worlds.
        length: PPO's steps of each world between updates.
        updates: PPO's updates in each timed turn.
        rounds: Timed turns for each contender.
    """
    races: dict[str, tuple[str, Callable[[], Race]]] = {
        "ppo": ("PPO, CartPole", lambda: ppo(worlds, length, updates)),
        "dqn": ("DQN, CartPole, 64 x 64", lambda: off_policy("DQN", 64)),
        "sac": ("SAC, Pendulum, 64 x 64", lambda: off_policy("SAC", 64)),
        "wide-sac": ("SAC, Pendulum, 256 x 256", lambda: off_policy("SAC", 256)),
        "host": ("PPO, LunarLander on the host", on_host),
        "buffers": ("DQN, Breakout, full buffer", buffers),
    }
    print_heading("Work", "Library", "Steps/s", "First row / this", "Compile s")
    for title, make_race in (races[case] for case in cases):
        frames, contenders = make_race()
        results = race(contenders, rounds)
        for name, result in results.items():
            print_row(
                title,
                name,
                f"{frames / median(result.seconds):,.0f}",
                f"{median_ratio(result.seconds, results[contenders[0].name].seconds):.3g}",
                f"{result.compile_seconds:.1f}" * (result.compile_seconds > 0.05),
            )


if __name__ == "__main__":
    tyro.cli(main)
