"""The ids and aliases of all families. The registry imports this when it is first used."""

from jvec.envs import (
    classic,
    combat,
    cooperation,
    diagnostics,
    dm_control,
    games,
    gridworld,
    minatar,
    mpe,
    mujoco,
    playground,
    swarm,
    toy_text,
)
from jvec.envs._ids import Options
from jvec.envs.gridworld._aliases import MINIGRID

_FAMILIES = (
    classic,
    combat,
    cooperation,
    diagnostics,
    dm_control,
    games,
    gridworld,
    minatar,
    mpe,
    mujoco,
    playground,
    swarm,
    toy_text,
)

IDS = {id: entry for family in _FAMILIES for id, entry in family.IDS.items()}
ALIASES = MINIGRID
"""The reference packages' own ids that can be listed, for suggestions."""


def resolve(id: str) -> tuple[str, Options] | None:
    """A reference package's own id for a port, as a built-in id and its options."""
    return cooperation.resolve(id) or ALIASES.get(id)
