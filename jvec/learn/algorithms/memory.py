"""The options of a learner that may be recurrent."""

import flax.linen as nn
import jax

from jvec import parameter
from jvec.learn.algorithms.learner import Learner
from jvec.learn.algorithms.options import check_choice
from jvec.learn.networks.groups import Group
from jvec.learn.networks.layers import CELLS, MAX_WIDTH
from jvec.learn.networks.models import Tower
from jvec.typing import Memory


class WithMemory(Learner, kw_only=True):
    recurrent: str | nn.RNNCellBase | None = parameter(None, static=True)
    """"gru", "lstm" or a flax RNN cell, to put after the network."""
    memory_size: int = parameter(64, at_least=1, at_most=MAX_WIDTH, static=True)
    """The width of a "gru" or "lstm"."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.recurrent, nn.RNNCellBase | None):
            hint = "It can also be a flax.linen.RNNCellBase."
            check_choice("recurrent", self.recurrent, CELLS, hint)

    @property
    def initial_memory(self) -> Memory:
        if self.recurrent is None:
            return None
        return jax.tree.map(lambda group: group.initial_memory()["actor"], self.groups())

    def make_tower(self, group: Group, head: nn.Module, central: bool = False) -> Tower:
        """Build a stack of the network, any recurrent cell, and `head`."""
        cell = self.recurrent
        cell = CELLS[cell](self.memory_size) if isinstance(cell, str) else cell
        torso = group.module(self.make_torso(group, self.hidden), central)
        return Tower(torso, cell, head, central)
