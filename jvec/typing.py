"""Names for pytrees. A type checker takes each for `Any`; they are for the reader."""

from typing import Any, TypeAlias

__all__ = ["Action", "Memory", "Metrics", "Obs", "Params", "PyTree", "Reward", "Shape", "World"]

PyTree: TypeAlias = Any
"""Arrays, in any nesting of dicts, tuples and registered classes."""
World: TypeAlias = Any
"""What `Env.reset` returns."""
Obs: TypeAlias = Any
"""What `Env.observe` returns."""
Action: TypeAlias = Any
"""A member of the action space."""
Reward: TypeAlias = Any
"""A number for each agent: an array, or a dict of arrays if there are several groups."""
Memory: TypeAlias = Any
"""What a policy carries from step to step."""
Params: TypeAlias = Any
"""A network's weights."""
Metrics: TypeAlias = dict[str, Any]
"""One update's scalars, by name."""
Shape: TypeAlias = tuple[int, ...]
"""An array's axes."""
