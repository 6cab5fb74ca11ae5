"""One world's function, and how a batch of worlds runs it."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jvec._kernel import cache, dump, stablehlo, verify
from jvec._kernel.blocks import Type
from jvec._kernel.dtypes import DType
from jvec._kernel.errors import Unsupported
from jvec._kernel.scalarize import Scalars, scalarize

_WORTH_CACHING = 100  # nodes; fewer compile in a few milliseconds


class Program:
    """`(*fixed, *carried) -> (*carried, *outputs)`, for one world and one step.

    Raises `Unsupported`. One that an earlier process accepted is taken apart only if the cache
    lacks the code for a call.
    """

    def __init__(
        self, module: Any, types: list[jax.ShapeDtypeStruct], num_carried: int, is_scan: bool
    ) -> None:
        self._module, self._types = module, types
        self.num_carried = num_carried
        self.is_scan = is_scan  # its outputs are stacked, `[time, *batch, ...]`
        self.has_doubles = any(x.dtype == np.float64 for x in types)
        self.digest = stablehlo.digest(module)
        self.slow: Unsupported | None = None  # why XLA would be faster, if it would
        self.is_cached = cache.read(self.digest) is not None
        if not self.is_cached:
            self.slow = self.scalars.slow
            self.is_cached = self.slow is None and self.scalars.num_nodes >= _WORTH_CACHING
            if self.is_cached:
                cache.write(self.digest, b"")

    @functools.cached_property
    def scalars(self) -> Scalars:
        main = stablehlo.read(self._module)  # first, as it can name the line of a refused dtype
        dump.save(self.digest, "1-stablehlo.mlir", lambda: str(self._module))
        types = [Type(x.shape, DType.of(stablehlo.stored_dtype(x.dtype))) for x in self._types]
        scalars = scalarize(main, types)
        dump.save(self.digest, "2-scalarize.txt", lambda: dump.format_graph(scalars))
        if verify.is_enabled():
            verify.check_graph(scalars)
        return scalars


class Call(NamedTuple):
    """A program over a batch. Its results are the last carried values, and then the outputs."""

    program: Program
    is_shared: tuple[bool, ...]  # for each input: it has no batch axes
    is_wanted: tuple[bool, ...]  # for each result
    length: int | None
    """Steps. With None, each world runs until its last output is true, and keeps that step's."""
    is_demanded: bool = False  # it is a kernel on CUDA too, and a failure to compile is an error

    def has_time_axis(self, result: int) -> bool:
        return self.program.is_scan and result >= self.program.num_carried
