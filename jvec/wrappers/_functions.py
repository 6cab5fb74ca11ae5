"""What the wrappers that take a function share: they call it with the values that it reads now."""

import dataclasses
from collections.abc import Callable
from typing import Any

from jvec import Env
from jvec.extend import Captured, capture, is_traced, may_change
from jvec.wrappers._base import Wrapper


class WithFunction(Wrapper):
    _captured: Captured = dataclasses.field(
        default=Captured(), kw_only=True, repr=False, compare=False
    )

    def _function(self) -> Callable[[Any], Any] | None:
        """The user's."""
        raise NotImplementedError

    def _argument(self) -> Any:
        """The shapes of what `_call` is given."""
        raise NotImplementedError

    def _apply(self, argument: Any) -> Any:
        return self._function()(argument)  # type: ignore[misc]

    def _call(self, argument: Any) -> Any:
        return self._captured.call(self._apply, argument)

    def _as_it_reads_now(self) -> Env:
        function = self._function()
        if function is None or not may_change(function) or is_traced(self._captured):
            return self
        return Env.replace(self, _captured=capture(self._apply, self._argument()))
