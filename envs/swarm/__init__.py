"""Many alike agents under continuous control."""

from jvec.envs._ids import Ids
from jvec.envs.swarm.flocking import Flocking

IDS: Ids = {
    "Flocking-v0": (Flocking, {}),
}
