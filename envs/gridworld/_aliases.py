"""MiniGrid's own ids for the ports, each as a built-in id and its options."""

from typing import Any

from jvec.envs._ids import Options


def _minigrid() -> dict[str, tuple[str, Options]]:
    tasks: dict[str, tuple[str, Options]] = {
        f"{name}-v0": (name, {})
        for name in ("BlockedUnlockPickup", "FourRooms", "Unlock", "UnlockPickup")
    }

    def add(name: str, task: str, version: int = 0, **options: Any) -> None:
        tasks[f"{name}-v{version}"] = task, options

    for size, obstacles in ((5, 2), (6, 3), (8, 4), (16, 8)):
        side, moving = f"{size}x{size}", {"size": size, "n_obstacles": obstacles}
        add(f"DoorKey-{side}", "DoorKey", size=size)
        add(f"Empty-{side}", "Empty", size=size, agent_start_pos=(1, 1))
        add(f"Dynamic-Obstacles-{side}", "DynamicObstacles", **moving)
        if size < 8:
            add(f"Empty-Random-{side}", "Empty", size=size)
            add(
                f"Dynamic-Obstacles-Random-{side}",
                "DynamicObstacles",
                agent_start_pos=None,
                **moving,
            )
    for size, count in ((9, 1), (9, 2), (9, 3), (11, 5)):
        for task in ("LavaCrossing", "SimpleCrossing"):
            add(f"{task}S{size}N{count}", task, size=size, num_crossings=count)
    for number, row in ((1, 2), (2, 5)):
        add(f"DistShift{number}", "DistShift", strip2_row=row)
    for size, rows in ((3, 1), (3, 2), (3, 3), (4, 3), (5, 3), (6, 3)):
        add(f"KeyCorridorS{size}R{rows}", "KeyCorridor", room_size=size, num_rows=rows)
    for size in (5, 6, 7):
        add(f"LavaGapS{size}", "LavaGap", size=size)
    for size in (7, 9, 11, 13):
        add(f"MemoryS{size}", "Memory", size=size)
    for size in (13, 17):
        add(f"MemoryS{size}Random", "Memory", size=size, random_length=True)
    for size in (6, 8):
        add(f"RedBlueDoors-{size}x{size}", "RedBlueDoors", size=size)
    # N4-S5-v0 has six rooms in minigrid too.
    for name, version, rooms, size in (
        ("N2-S4", 0, 2, 4),
        ("N4-S5", 0, 6, 5),
        ("N4-S5", 1, 4, 5),
        ("N6", 0, 6, 10),
    ):
        add(f"MultiRoom-{name}", "MultiRoom", version, num_rooms=rooms, max_room_size=size)
    for doors in (1, 2):
        for suffix in ("", "h", "hb"):
            hazards = {"key_in_box": "h" in suffix, "blocked": "b" in suffix}
            version = int((doors, suffix) == (2, "hb"))
            add(
                f"ObstructedMaze-{doors}Dl{suffix}",
                "ObstructedMaze",
                version,
                layout=f"{doors}D",
                **hazards,
            )
    for layout in ("1Q", "2Q", "Full"):
        add(f"ObstructedMaze-{layout}", "ObstructedMaze", 1, layout=layout)
    return {f"MiniGrid-{id}": (f"MiniGrid/{task}-v0", rest) for id, (task, rest) in tasks.items()}


MINIGRID = _minigrid()
