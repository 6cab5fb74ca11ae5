"""Spreading a batch over devices, with JAX's own sharding."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from jvec._core.support.arguments import as_count, is_key
from jvec._core.world.state import State
from jvec._kernel import count_cores
from jvec.typing import Shape

Devices = Sequence[Any] | Mesh
"""The type of `devices=`: a sequence of JAX devices, or a `Mesh`."""


def use_cpu_cores(count: int | None = None) -> list[Any]:
    """Make each CPU core, or `count` of them, a device, and return those devices.

    JAX fixes its devices when it first computes anything, so call this before that.
    """
    count = count_cores() if count is None else as_count("count", count)
    try:
        jax.config.update("jax_num_cpu_devices", count)
    except RuntimeError:
        if (existing := len(jax.local_devices(backend="cpu"))) != count:
            raise RuntimeError(
                f"use_cpu_cores was called too late: JAX has already started with {existing} CPU "
                "device(s). Call it straight after the imports, before making any array."
            ) from None
    return jax.devices("cpu")


class Layout(NamedTuple):
    mesh: Mesh
    spec: P | None
    """Which mesh axes split each batch axis. None if the worlds do not divide evenly."""


def choose_layout(devices: Devices, batch_shape: Shape) -> Layout:
    """Split the batch axes as they are, wherever the number of worlds allows it."""
    mesh = devices if isinstance(devices, Mesh) else as_mesh(devices)
    left = list(batch_shape)
    names: list[list[str]] = [[] for _ in batch_shape]
    for name, size in mesh.shape.items():
        axis = next((axis for axis, length in enumerate(left) if length % size == 0), None)
        if axis is None:
            break
        left[axis] //= size
        names[axis].append(name)
    else:
        return Layout(mesh, P(*(tuple(group) or None for group in names)))
    if math.prod(batch_shape) % mesh.size or not jax.sharding.get_abstract_mesh().empty:
        return Layout(mesh, None)

    # No one axis divides, but together they do, as (2, 3) on 6: give the mesh an axis for each.
    factors: list[int] = []
    for length in batch_shape:
        factors.append(math.gcd(length, mesh.size // math.prod(factors)))
    axes = tuple(f"worlds{axis}" for axis in range(len(factors)))
    return Layout(Mesh(mesh.devices.reshape(factors), axes), P(*axes))


def layout_of(array: Any) -> Layout | None:
    """How the user has sharded an array. A traced one shows only explicit mesh axes."""
    known = jax.typeof(array) if isinstance(array, jax.core.Tracer) else array
    sharding = getattr(known, "sharding", None)  # a NumPy array has none
    if isinstance(sharding, NamedSharding) and any(sharding.spec):
        return Layout(sharding.mesh, sharding.spec)  # type: ignore[arg-type]  # abstract if traced
    return None


def as_mesh(devices: Any) -> Mesh:
    """A list of devices, or those of a mesh, as a mesh with one axis."""
    devices = devices.devices if isinstance(devices, Mesh) else devices
    is_list = isinstance(devices, list | tuple | np.ndarray)
    if not is_list or not all(isinstance(device, jax.Device) for device in np.ravel(devices)):
        raise TypeError(
            f"devices must be a list of devices, such as jax.devices(), or a Mesh; "
            f"got {devices!r:.200}"
        )
    devices = list(np.ravel(devices))
    if not devices:
        raise ValueError("devices is empty; give at least one device, or None for the default")
    if repeated := [device for device in devices if devices.count(device) > 1]:
        raise ValueError(f"devices names {repeated[0]} more than once")
    if len({device.platform for device in devices}) > 1:
        raise ValueError(f"devices must all be of one platform, got {devices}")
    return Mesh(np.array(devices), ("worlds",))


def place(layout: Layout, shared: Any, batch: Any) -> tuple[Any, Any]:
    """Move arrays to where results will be, so that a first call compiles what later ones need."""

    def put(tree: Any, spec: P) -> Any:
        sharding = NamedSharding(layout.mesh, spec)

        def move(leaf: Any) -> Any:
            if isinstance(leaf, jax.core.Tracer) or not isinstance(leaf, jax.Array | np.ndarray):
                return leaf
            if getattr(leaf, "sharding", None) == sharding:
                return leaf
            if is_key(leaf):
                return jax.random.wrap_key_data(
                    move(jax.random.key_data(leaf)), impl=jax.random.key_impl(leaf)
                )
            if not sharding.is_fully_addressable and getattr(leaf, "is_fully_addressable", False):
                leaf = np.asarray(leaf)  # each process gives its own share from the host
            return jax.device_put(leaf, sharding)

        return jax.tree.map(move, tree)

    return put(shared, P()), put(batch, layout.spec or P())


def place_worlds(tree: Any, devices: Devices) -> Any:
    """Shard the worlds of each `State` in `tree` across the devices, and replicate the rest.

    Call it before a compiled update and at the update's end, so that the update compiles only once.
    """
    whole = Layout(as_mesh(devices), None)

    def put(node: Any) -> Any:
        if isinstance(node, State):
            return place(choose_layout(whole.mesh, node.batch_shape), None, node)[1]
        if isinstance(node, jax.core.Tracer):
            return _constrain(node, whole.mesh, P())
        return place(whole, node, None)[0]

    return jax.tree.map(put, tree, is_leaf=lambda node: isinstance(node, State))


def spread(
    function: Callable[[Any, Any], tuple[Any, Any]],
    layout: Layout,
    shared: Any,
    batch: Any,
    batch_shape: Shape,
) -> tuple[Any, Any]:
    """Run `function(shared, batch) -> [*batch, ...], [time, *batch, ...]` on each share."""
    mesh, spec = layout
    if spec is not None:
        specs = P(), spec
        # Devices never exchange values, so users' own loops need not track which ones vary.
        run = jax.shard_map(
            function, mesh=mesh, in_specs=specs, out_specs=(spec, P(None, *spec)), check_vma=False
        )
        return run(_constrain(shared, mesh, P()), _constrain(batch, mesh, spec))

    # JAX's shards are all one size: pad with copies of the last world, and cut them off after.
    count, rank = math.prod(batch_shape), len(batch_shape)
    padded = padded_size(-(-count // mesh.size)) * mesh.size
    batch = _constrain(batch, mesh, P())
    batch = pad(jax.tree.map(lambda x: x.reshape(count, *x.shape[rank:]), batch), padded)
    results = spread(function, Layout(mesh, P(mesh.axis_names)), shared, batch, (padded,))
    # Unequal shards do not exist, so the worlds must be brought together. Splitting time instead
    # spares each device a whole copy; explicit axes would then forbid indexing by time.
    splits_time = all(len(x) % mesh.size == 0 for x in jax.tree.leaves(results[1]))
    by_time = P(mesh.axis_names) if splits_time and not mesh.explicit_axes else P()
    last, series = _constrain(results[0], mesh, P()), _constrain(results[1], mesh, by_time)
    last = jax.tree.map(lambda x: x[:count].reshape(batch_shape + x.shape[1:]), last)
    series = jax.tree.map(
        lambda x: x[:, :count].reshape(len(x), *batch_shape, *x.shape[2:]), series
    )
    return _constrain(last, mesh, P()), _constrain(series, mesh, by_time)


def padded_size(count: int) -> int:
    """How many worlds to run for `count` of them on one device.

    XLA's CPU backend splits a large loop between threads, and does not vectorise it if the parts
    are unequal: on two cores, 4,097 worlds take two to four times as long as 4,098.
    """
    return count + count % 2 if count > 128 else count


def pad(batch: Any, count: int) -> Any:
    """Lengthen the leading axis to `count` with copies of the last world."""

    def lengthen(x: Any) -> Any:
        return jnp.concatenate([x, jnp.broadcast_to(x[-1:], (count - len(x), *x.shape[1:]))])

    return jax.tree.map(lengthen, batch)


def _constrain(tree: Any, mesh: Mesh, spec: P) -> Any:
    move = jax.sharding.reshard if mesh.explicit_axes else jax.lax.with_sharding_constraint
    return move(tree, NamedSharding(mesh, spec))


def vary_like(tree: Any, *others: Any) -> Any:
    """Inside a user's `shard_map`, mark `tree` as varying between devices if any input does.

    A loop's carry must keep its type, and a constant changes type when combined with a varying
    value.
    """

    def varying(leaf: Any) -> frozenset[Any]:
        return jax.typeof(leaf).manual_axis_type.varying

    axes = frozenset().union(*map(varying, jax.tree.leaves((tree, others))))

    def vary(leaf: Any) -> Any:
        missing = tuple(axes - varying(leaf))
        return jax.lax.pcast(leaf, missing, to="varying") if missing else leaf

    return jax.tree.map(vary, tree) if axes else tree
