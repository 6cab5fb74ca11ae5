"""A learner's updates, from whichever jvec is on the path."""

from typing import Any

from contenders import Work


def with_options(algorithm: str, id: str, options: dict[str, Any], updates: int) -> Work:
    """No preset applies, as those differ between versions."""
    import jax

    import jvec

    from contenders.compiled import compiled_work

    def train(learner: Any, state: Any) -> Any:
        return jax.lax.scan(lambda state, _: learner.update(state), state, length=updates)

    learner = getattr(jvec.learn, algorithm)(jvec.make(id), total_frames=10**9, **options)
    return compiled_work(train, learner, learner.init(0))
