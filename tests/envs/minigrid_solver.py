"""Plays minigrid's own environments to success, by looking at the whole grid."""

import collections

LEFT, RIGHT, FORWARD, PICKUP, DROP, TOGGLE = range(6)
STEPS = (1, 0), (0, 1), (-1, 0), (0, -1)


def routes(reference):
    """For each cell that the agent can face, the shortest list of actions that makes it so."""
    start = (*map(int, reference.agent_pos), int(reference.agent_dir))
    ways, queue, facing = {start: []}, collections.deque([start]), {}
    while queue:
        x, y, direction = pose = queue.popleft()
        ahead = x + STEPS[direction][0], y + STEPS[direction][1]
        facing.setdefault(ahead, ways[pose])
        moves = {LEFT: (x, y, (direction - 1) % 4), RIGHT: (x, y, (direction + 1) % 4)}
        thing = reference.grid.get(*ahead)
        if thing is None or (thing.type == "door" and thing.is_open):
            moves[FORWARD] = (*ahead, direction)
        for action, after in moves.items():
            if after not in ways:
                ways[after] = [*ways[pose], action]
                queue.append(after)
    return facing


def plan(reference, random):
    """The next few actions. Whatever is in the way is put down somewhere at random."""
    facing, held = routes(reference), reference.carrying
    things = {cell: reference.grid.get(*cell) for cell in facing}

    def go(wanted, action):
        cells = [cell for cell, thing in things.items() if thing and wanted(thing)]
        return cells and [*facing[cells[random.integers(len(cells))]], action]

    if hasattr(reference, "success_pos"):
        return [*facing[reference.success_pos], FORWARD]
    if hasattr(reference, "red_door"):
        door = reference.blue_door if reference.red_door.is_open else reference.red_door
        return go(lambda x: x is door, TOGGLE)
    fits = held and held.type == "key" and held.color
    locks = {x.color for x in things.values() if x and x.type == "door" and x.is_locked}
    target, free = getattr(reference, "obj", None), [c for c, x in things.items() if x is None]
    return (
        go(lambda x: x.type == "goal", FORWARD)
        or go(lambda x: x is target and not held, PICKUP)
        or go(
            lambda x: x.type == "door" and (x.color == fits if x.is_locked else not x.is_open),
            TOGGLE,
        )
        or go(lambda x: x.type == "box" and x is not target, TOGGLE)
        or (held and free and [*facing[free[random.integers(len(free))]], DROP])
        or go(lambda x: x.type == "key" and x.color in locks, PICKUP)
        or go(lambda x: x.type in ("ball", "key"), PICKUP)
        or [LEFT]
    )
