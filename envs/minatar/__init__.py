"""Small arcade games with the rules of MinAtar."""

from jvec.envs._ids import Ids
from jvec.envs.minatar.asterix import Asterix
from jvec.envs.minatar.breakout import Breakout
from jvec.envs.minatar.freeway import Freeway
from jvec.envs.minatar.seaquest import Seaquest
from jvec.envs.minatar.space_invaders import SpaceInvaders

IDS: Ids = {
    f"MinAtar/{game.__name__}-v{version}": (game, {"minimal_actions": version == 1})
    for game in (Asterix, Breakout, Freeway, Seaquest, SpaceInvaders)
    for version in (0, 1)
}
