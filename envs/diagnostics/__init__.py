"""Tasks that each test one ability, after bsuite."""

from jvec.envs._ids import Ids
from jvec.envs.diagnostics.catch import Catch
from jvec.envs.diagnostics.deep_sea import DeepSea
from jvec.envs.diagnostics.memory_chain import MemoryChain

IDS: Ids = {
    "Catch-v0": (Catch, {}),
    "DeepSea-v0": (DeepSea, {}),
    "MemoryChain-v0": (MemoryChain, {}),
}
