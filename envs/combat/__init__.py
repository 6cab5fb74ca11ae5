"""Teams of unlike units."""

from jvec.envs._ids import Ids
from jvec.envs.combat.battle import Battle

IDS: Ids = {
    "Battle-v0": (Battle, {}),
}
