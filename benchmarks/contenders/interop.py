"""jvec behind Gymnasium's vector interface, driven by the loop that drives the peers."""

from jvec.interop import to_gymnasium_vector

from contenders import Work
from contenders.on_host import vector_work


def vector_view(id: str, worlds: int, length: int, autoreset_mode: str) -> Work:
    envs = to_gymnasium_vector(id, worlds, autoreset_mode=autoreset_mode)
    return vector_work(envs, envs.single_action_space, envs.reset(seed=0)[0], length)
