"""Rollout speed and compile time beside the peers and the floor, as a Markdown table."""

import dataclasses
from pathlib import Path
from statistics import median

import tyro
from matplotlib.figure import Figure

from harness import Contender, in_both_forms, median_ratio, print_heading, print_row, race

LENGTH = 128

# Each rival: its function in contenders/, the environment it runs in, and further arguments.
RIVALS: dict[str, tuple[str, str | None, dict[str, str]]] = {
    "floor": ("with_jvec:floor", None, {}),
    "gymnax": ("with_gymnax:rollout", "gymnax", {}),
    "JaxMARL": ("with_jaxmarl:rollout", "jaxmarl", {}),
    "pgx": ("with_pgx:rollout", "pgx", {}),
    "pgx games": ("with_pgx:game", "pgx", {}),
    "Jumanji": ("with_jumanji:rollout", "jumanji", {}),
    "Navix": ("with_navix:rollout", "navix", {}),
    "EnvPool": ("on_host:envpool_rollout", "envpool", {}),
    "Gymnasium sync": ("on_host:gymnasium_rollout", "gymnasium", {"mode": "sync"}),
    "Gymnasium async": ("on_host:gymnasium_rollout", "gymnasium", {"mode": "async"}),
    "Gymnasium NumPy": ("on_host:gymnasium_rollout", "gymnasium", {"mode": "vector_entry_point"}),
}
IN_JAX = ("gymnax", "JaxMARL", "pgx", "pgx games", "Navix", "Jumanji")


@dataclasses.dataclass
class Case:
    id: str
    worlds: int
    rivals: dict[str, str]  # each rival's own id for the environment


def same_id(id: str, worlds: int, *rivals: str) -> Case:
    return Case(id, worlds, dict.fromkeys(rivals, id))


MPE = {  # the scenarios that JaxMARL also has, with its names for them
    "simple_v3": "simple_v3",
    "simple_adversary_v3": "simple_adversary_v3",
    "simple_crypto_v3": "simple_crypto_v3",
    "simple_push_v3": "simple_push_v3",
    "simple_reference_v3": "simple_reference_v3",
    "simple_speaker_listener_v4": "simple_speaker_listener_v4",
    "simple_spread_v4": "simple_spread_v3",
    "simple_tag_v4": "simple_tag_v3",
    "simple_world_comm_v3": "simple_world_comm_v3",
}
MINATAR = {
    "Asterix": "asterix",
    "Breakout": "breakout",
    "Freeway": "freeway",
    "Seaquest": "seaquest",
    "SpaceInvaders": "space_invaders",
}
GAMES = {
    "TicTacToe-v0": "tic_tac_toe",
    "ConnectFour-v0": "connect_four",
    "Othello-v0": "othello",
    "Hex-v0": "hex",
    "Go9x9-v0": "go_9x9",
    "KuhnPoker-v0": "kuhn_poker",
    "LeducPoker-v0": "leduc_holdem",
}
MINIGRID = (
    "DistShift2",
    "Dynamic-Obstacles-8x8",
    "Empty-8x8",
    "FourRooms",
    "KeyCorridorS3R3",
    "LavaGapS7",
    "SimpleCrossingS9N3",
)
GYMNAX_GAMES = {"Breakout": {"gymnax": "Breakout-MinAtar"}}  # pgx is the faster in all five

CASES = [
    # The sync and async classes hold an object or a process per world: 64 is their scale.
    same_id("CartPole-v1", 64, "gymnax", "EnvPool", *(r for r in RIVALS if "Gymnasium" in r)),
    same_id("CartPole-v1", 4096, "gymnax", "EnvPool", "Gymnasium NumPy", "floor"),
    *(
        same_id(id, worlds, "gymnax")
        for id in ("Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")
        for worlds in (64, 4096)
    ),
    *(Case(f"MPE/{ours}", 1024, {"JaxMARL": f"MPE_{theirs}"}) for ours, theirs in MPE.items()),
    *(
        Case(id, 512, {"pgx": f"minatar-{name}", "floor": id} | GYMNAX_GAMES.get(game, {}))
        for game, name in MINATAR.items()
        for id in [f"MinAtar/{game}-v1"]
    ),
    Case("MiniGrid/DoorKey-v0", 1024, {"Navix": "Navix-DoorKey-Random-8x8-v0"}),
    *(Case(f"MiniGrid-{id}-v0", 1024, {"Navix": f"Navix-{id}-v0"}) for id in MINIGRID),
    *(
        Case(f"LBF/Foraging-{id}-v3", 1024, {"Jumanji": id})
        for id in ("8x8-2p-2f-coop", "15x15-4p-5f")
    ),
    *(Case(f"RWARE/rware-{id}-v2", 1024, {"Jumanji": id}) for id in ("tiny-2ag", "small-4ag")),
    *(Case(ours, 1024, {"pgx games": theirs}) for ours, theirs in GAMES.items()),
]

CHARTED = (
    "CartPole-v1 x 64",
    "CartPole-v1 x 4096",
    "Pendulum-v1 x 4096",
    "Acrobot-v1 x 4096",
    "MPE/simple_spread_v4 x 1024",
    "MPE/simple_tag_v4 x 1024",
    "MinAtar/Breakout-v1 x 512",
    "MinAtar/Seaquest-v1 x 512",
    "MiniGrid/DoorKey-v0 x 1024",
)


def main(only: tuple[str, ...] = ("",), rounds: int = 15, chart: Path | None = None) -> None:
    """Race jvec against each rival.

    Args:
        only: Run the cases whose "id x worlds" contains one of these.
        rounds: Timed turns for each contender.
        chart: A picture to draw of jvec beside the fastest rival in some of the cases.
    """
    print_heading(
        "Work",
        "jvec, M steps/s",
        "Rival",
        "Rival, M steps/s",
        "jvec / rival",
        "Compile s, jvec : rival",
    )
    bars = {}
    for case in CASES:
        label = f"{case.id} x {case.worlds}"
        if not any(part in label for part in only):
            continue
        size = {"worlds": case.worlds, "length": LENGTH}
        contenders = [Contender("jvec", "with_jvec:rollout", {"id": case.id, **size})]
        for name, id in case.rivals.items():
            function, peer, arguments = RIVALS[name]
            rival = Contender(name, function, {"id": id, **size, **arguments}, peer)
            contenders += in_both_forms(rival) if name in IN_JAX else [rival]
        results = race(contenders, rounds)
        ours, millions = results.pop("jvec"), case.worlds * LENGTH / 1e6
        ratios = {name: median_ratio(r.seconds, ours.seconds) for name, r in results.items()}
        for name, theirs in results.items():
            print_row(
                label,
                f"{millions / median(ours.seconds):.3g}",
                name,
                f"{millions / median(theirs.seconds):.3g}",
                f"{ratios[name]:.3g}",
                f"{ours.compile_seconds:.2f} : {theirs.compile_seconds:.2f}" * (name in IN_JAX),
            )
        rivals = [(ratio, name) for name, ratio in ratios.items() if name != "floor"]
        if rivals and label in CHARTED:
            bars[label] = min(rivals)
    if chart:
        draw(bars).savefig(chart)


def draw(bars: dict[str, tuple[float, str]]) -> Figure:
    """Each bar is a ratio, and the rival that it is against."""
    figure = Figure((8, 0.8 + 0.36 * len(bars)), dpi=110, layout="constrained")
    axes = figure.add_subplot(xlabel="jvec's speed, as a multiple of the fastest rival's")
    drawn = axes.barh(list(bars), [ratio for ratio, _ in bars.values()], 0.62, color="#2a6fbb")
    axes.bar_label(drawn, [f"{ratio:.0f} x {name}" for ratio, name in bars.values()], padding=4)
    axes.invert_yaxis()
    axes.margins(x=0.16)
    axes.tick_params(left=False)
    for side in ("top", "right"):
        axes.spines[side].set_visible(False)
    return figure


if __name__ == "__main__":
    tyro.cli(main)
