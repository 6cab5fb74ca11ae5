"""One world's function, and how a batch of worlds runs it."""

import dataclasses
from typing import NamedTuple

from jvec._kernel.scalarize import Scalars


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    """`(*fixed, *carried) -> (*carried, *outputs)`, for one world and one step."""

    scalars: Scalars
    num_carried: int
    is_scan: bool  # its outputs are stacked, `[time, *batch, ...]`


class Call(NamedTuple):
    """A program over a batch. Its results are the last carried values, and then the outputs."""

    program: Program
    is_shared: tuple[bool, ...]  # for each input: it has no batch axes
    is_wanted: tuple[bool, ...]  # for each result
    length: int | None
    """Steps. With None, each world runs until its last output is true, and keeps that step's."""

    def has_time_axis(self, result: int) -> bool:
        return self.program.is_scan and result >= self.program.num_carried
