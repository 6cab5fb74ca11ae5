"""Rollout speed and compile time beside the peers and the floor, as a Markdown table."""

import dataclasses
from statistics import median

import tyro

from harness import Contender, median_ratio, print_heading, print_row, race

LENGTH = 128

# Each rival: its function in contenders/, the environment it runs in, and further arguments.
RIVALS: dict[str, tuple[str, str | None, dict[str, str]]] = {
    "floor": ("with_jvec:floor", None, {}),
    "gymnax": ("with_gymnax:rollout", "gymnax", {}),
    "JaxMARL": ("with_jaxmarl:rollout", "jaxmarl", {}),
    "EnvPool": ("on_host:envpool_rollout", "envpool", {}),
    "Gymnasium sync": ("on_host:gymnasium_rollout", "gymnasium", {"mode": "sync"}),
    "Gymnasium async": ("on_host:gymnasium_rollout", "gymnasium", {"mode": "async"}),
    "Gymnasium NumPy": ("on_host:gymnasium_rollout", "gymnasium", {"mode": "vector_entry_point"}),
}


@dataclasses.dataclass
class Case:
    id: str
    worlds: int
    rivals: dict[str, str]  # each rival's own id for the environment


def same_id(id: str, worlds: int, *rivals: str) -> Case:
    return Case(id, worlds, dict.fromkeys(rivals, id))


CASES = [
    # The sync and async classes hold an object or a process per world: 64 is their scale.
    same_id("CartPole-v1", 64, "gymnax", "EnvPool", *(r for r in RIVALS if "Gymnasium" in r)),
    same_id("CartPole-v1", 4096, "gymnax", "EnvPool", "Gymnasium NumPy", "floor"),
    *(
        same_id(id, worlds, "gymnax")
        for id in ("Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")
        for worlds in (64, 4096)
    ),
    Case(
        "MPE/simple_spread_v4",
        1024,
        {"JaxMARL": "MPE_simple_spread_v3", "floor": "MPE/simple_spread_v4"},
    ),
]


def main(only: tuple[str, ...] = ("",), rounds: int = 15, compiles: int = 3) -> None:
    """Race jvec against each rival.

    Args:
        only: Run the cases whose "id x worlds" contains one of these.
        rounds: Timed turns for each contender.
        compiles: Timed compiles for each contender.
    """
    print_heading(
        "Work",
        "jvec, M steps/s",
        "Rival",
        "Rival, M steps/s",
        "jvec / rival",
        "Compile s, jvec : rival",
    )
    for case in CASES:
        label = f"{case.id} x {case.worlds}"
        if not any(part in label for part in only):
            continue
        size = {"worlds": case.worlds, "length": LENGTH}
        contenders = [Contender("jvec", "with_jvec:rollout", {"id": case.id, **size})]
        for name, id in case.rivals.items():
            function, peer, arguments = RIVALS[name]
            contenders.append(Contender(name, function, {"id": id, **size, **arguments}, peer))
        results = race(contenders, rounds, compiles)
        ours, millions = results.pop("jvec"), case.worlds * LENGTH / 1e6
        for name, theirs in results.items():
            compiles_too = not RIVALS[name][0].startswith("on_host")
            compile_times = (
                f"{median(ours.compile_seconds):.2f} : {median(theirs.compile_seconds):.2f}"
            )
            print_row(
                label,
                f"{millions / median(ours.seconds):.3g}",
                name,
                f"{millions / median(theirs.seconds):.3g}",
                f"{median_ratio(theirs.seconds, ours.seconds):.3g}",
                compile_times if compiles_too else "",
            )


if __name__ == "__main__":
    tyro.cli(main)
