"""The form in which each family lists its ids."""

from typing import Any

from jvec import Env

Options = dict[str, Any]
Ids = dict[str, tuple[type[Env], Options]]
"""For each id, its class and the options that differ from the class's defaults."""
