"""Multi-agent particle worlds, equal to mpe2."""

from jvec.envs._ids import Ids
from jvec.envs.mpe.collect_treasure import CollectTreasure
from jvec.envs.mpe.simple import Simple
from jvec.envs.mpe.simple_adversary import SimpleAdversary
from jvec.envs.mpe.simple_crypto import SimpleCrypto
from jvec.envs.mpe.simple_formation import SimpleFormation
from jvec.envs.mpe.simple_line import SimpleLine
from jvec.envs.mpe.simple_push import SimplePush
from jvec.envs.mpe.simple_reference import SimpleReference
from jvec.envs.mpe.simple_speaker_listener import SimpleSpeakerListener
from jvec.envs.mpe.simple_spread import SimpleSpread
from jvec.envs.mpe.simple_tag import SimpleTag
from jvec.envs.mpe.simple_world_comm import SimpleWorldComm

IDS: Ids = {
    "MPE/collect_treasure_v1": (CollectTreasure, {}),
    "MPE/simple_v3": (Simple, {}),
    "MPE/simple_adversary_v3": (SimpleAdversary, {}),
    "MPE/simple_crypto_v3": (SimpleCrypto, {}),
    "MPE/simple_formation_v2": (SimpleFormation, {}),
    "MPE/simple_line_v2": (SimpleLine, {}),
    "MPE/simple_push_v3": (SimplePush, {}),
    "MPE/simple_reference_v3": (SimpleReference, {}),
    "MPE/simple_speaker_listener_v4": (SimpleSpeakerListener, {}),
    "MPE/simple_spread_v4": (SimpleSpread, {}),
    "MPE/simple_tag_v4": (SimpleTag, {}),
    "MPE/simple_world_comm_v3": (SimpleWorldComm, {}),
}
