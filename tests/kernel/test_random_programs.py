"""Seeded random programs against XLA. tools/fuzz_kernel.py runs many more."""

import pytest
import random_programs


@pytest.mark.parametrize("seed", range(16))
def test_random_programs(seed):
    random_programs.check(seed, operations=6)
