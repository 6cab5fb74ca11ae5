"""The options that the built-in algorithms share."""

import dataclasses
import functools
from typing import Any

from jax import Array

import jvec
from jvec import dense, parameter
from jvec.extend import MAX_COUNT, Backend, Node, check_backend, is_traced, suggest
from jvec.interop.host import HostEnv, Pool
from jvec.learn import curricula
from jvec.learn._protocol import count_updates
from jvec.learn.algorithms import optimizers
from jvec.learn.networks import modules
from jvec.learn.networks.layers import as_layers


class Options(Node):
    env: jvec.Env
    _: dataclasses.KW_ONLY
    total_frames: int = parameter(1_000_000, at_least=1, static=True)
    """The training budget in frames, which is rounded up to whole updates."""
    num_envs: int = parameter(64, at_least=1, at_most=MAX_COUNT, static=True)
    """The number of worlds that run in parallel."""
    rollout_length: int = parameter(128, at_least=1, at_most=MAX_COUNT, static=True)
    """Steps of each world between updates."""
    learning_rate: float = parameter(1e-3, at_least=0)
    """The optimiser's step size."""
    anneal: bool = parameter(True, static=True)
    """Lower the learning rate linearly, to zero at the end of the budget."""
    optimizer: str | optimizers.Optimizer | None = dataclasses.field(
        default=None, metadata={"pytree_node": False, "only_trains": True}
    )
    """"adam" or "muon"; in Python, also an optax optimiser, or a function of the learning rate."""
    max_gradient_norm: float = parameter(0.5, above=0)
    """Gradients are clipped to this global norm."""
    gamma: float = parameter(0.99, at_least=0, at_most=1)
    """The discount."""
    network: Any = parameter("auto", static=True)
    """"mlp", "conv", "auto" for conv if there are images, or a module from one obs to a vector."""
    model: Any = dataclasses.field(default=None, metadata={"pytree_node": False, "no_flag": True})
    """In Python: a module from one obs to a `networks.Output`, in place of all the networks."""
    hidden: tuple[int, ...] = parameter((64, 64), static=True)
    """Widths of the dense layers."""
    channels: tuple[int, ...] = parameter((16,), static=True)
    """Output channels of each 3 x 3 convolution."""
    frames_as_depth: bool = parameter(True, static=True)
    """Treat the frames of a `FrameStack`'s images and grids as channels, and convolve them."""
    activation: str = parameter("tanh", static=True)
    """"tanh", "relu" or "swish"."""
    layer_norm: bool = parameter(False, static=True)
    """Normalise each hidden layer."""
    normalize_observations: bool = parameter(True, static=True)
    """Standardise numeric observations by their running mean and standard deviation."""
    backend: Backend = parameter("auto", static=True)
    """"auto", "kernel" or "xla": what steps the environment, and runs the dense layers."""
    curriculum: Any = parameter(None, static=True)
    """"sfl", "plr", "robust-plr" or "widening"; in Python, any of `learn.curricula`."""

    def __post_init__(self) -> None:
        put, defaults = functools.partial(object.__setattr__, self), type(self)
        for name in ("hidden", "channels"):  # a list, as from a file, would not hash
            put(name, as_layers(name, getattr(self, name)))
        if isinstance(self.env, Pool):
            if self.num_envs == defaults.num_envs:
                put("num_envs", self.env.num_envs)
            put("env", HostEnv.of(self.env))
        if isinstance(self.optimizer, str):
            hint = "In Python, it can also be one of optax's."
            check_choice("optimizer", self.optimizer, optimizers.NAMED, hint)
            put("optimizer", None if self.optimizer == "adam" else self.optimizer)
        if callable(self.learning_rate):  # an optax schedule, which counts gradient steps
            if not callable(make := optimizers.find(self.optimizer)):
                raise ValueError("give the schedule to the optimizer, as in optax.adam(schedule)")
            put("optimizer", make(self.learning_rate))
            put("learning_rate", defaults.learning_rate)
        for name in ("network", "model"):
            put(name, modules.as_static(getattr(self, name)))
        if not modules.is_network(self.network):
            hint = "It can also be a linen, NNX or Equinox module."
            check_choice("network", self.network, ("auto", "conv", "mlp"), hint)
        if self.model is not None and not (
            modules.is_network(self.model) and self.network == "auto"
        ):
            raise ValueError(
                "model must be a linen, NNX or Equinox module, and takes the place of network; "
                f"got {self.model!r:.200}"
            )
        check_choice("activation", self.activation, dense.ACTIVATIONS)
        check_backend(self.backend)
        if not isinstance(self.curriculum, curricula.Curriculum | None):
            hint = "It can also be a learn.curricula.Curriculum."
            check_choice("curriculum", self.curriculum, curricula.NAMED, hint)

    @property
    def frames_per_update(self) -> int:
        """The frames in one update: `num_envs * rollout_length`."""
        return self.num_envs * self.rollout_length

    @property
    def num_updates(self) -> int:
        """The number of updates in `total_frames`, rounded up."""
        return count_updates(self)  # type: ignore[arg-type]

    def check(self) -> None:
        """Refuse options that do not fit together. The other methods call it."""
        if not (callable(optimizers.find(self.optimizer)) or self._has_own_rate):
            raise TypeError(
                "optimizer must be one of optax's, such as optax.adamw or optax.adamw(3e-4), "
                f"or a name; got {self.optimizer!r:.200}"
            )
        rate = self.learning_rate
        if self._has_own_rate and not is_traced(rate) and rate != type(self).learning_rate:
            raise ValueError(
                "this optimizer has a rate of its own, so learning_rate would be ignored; pass "
                "the function that makes it instead, as in optimizer=optax.adamw"
            )

    def make_optimiser(self, progress: Array | float = 0.0) -> Any:
        """Build the optax optimiser, with the learning rate for this fraction of the budget."""
        rate = self.learning_rate * (1 - progress if self.anneal else 1)
        return optimizers.assemble(self.optimizer, rate, self.max_gradient_norm)

    @property
    def _curriculum(self) -> Any:
        return curricula.make(name) if isinstance(name := self.curriculum, str) else name

    @property
    def _has_own_rate(self) -> bool:
        return hasattr(self.optimizer, "update")

    @property
    def _most_updates(self) -> int | None:
        return self.num_updates if self.anneal and not self._has_own_rate else None


class EpsilonOptions(Node, kw_only=True):
    epsilon_start: float = parameter(1.0, at_least=0, at_most=1)
    """The chance of a random action at first."""
    epsilon_end: float = parameter(0.05, at_least=0, at_most=1)
    """The final chance of a random action."""
    exploration_fraction: float = parameter(0.2, above=0, at_most=1)
    """The fraction of the budget over which the chance of a random action falls."""

    def epsilon(self, progress: Array) -> Array:
        """Return the chance of a random action, at this fraction of the budget."""
        fallen = (progress / self.exploration_fraction).clip(max=1)
        return self.epsilon_start + fallen * (self.epsilon_end - self.epsilon_start)


def check_choice(name: str, value: Any, names: Any, hint: str = "") -> None:
    if not (isinstance(value, str) and value in names):
        advice = f"{suggest(str(value), names)} {hint}".strip()
        raise ValueError(f"{name} cannot be {value!r:.200}. {advice}")
