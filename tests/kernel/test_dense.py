"""Stacks of dense layers, against flax's layers under XLA."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

from jvec import dense
from jvec._kernel.cpu import launch, machine
from jvec._kernel.dense import emitter
from jvec._kernel.dense.stack import LayerShape, Stack

from helpers import assert_same
from kernel_checks import narrower


def random_layers(rng, widths, activations, norms, members=()):
    def draw(*shape):
        return rng.normal(size=members + shape).astype("f")

    return [
        dense.Layer(draw(m, n) / m**0.5, draw(n), activation, (draw(n), draw(n)) if norm else None)
        for m, n, activation, norm in zip(widths, widths[1:], activations, norms, strict=False)
    ]


def reference(layers, x):
    for layer in layers:
        weights = {"kernel": layer.kernel, "bias": layer.bias}
        x = nn.Dense(len(layer.bias)).apply({"params": weights}, x)
        if layer.norm:
            weights = dict(zip(("scale", "bias"), layer.norm, strict=True))
            x = nn.LayerNorm().apply({"params": weights}, x)
        x = getattr(nn, layer.activation)(x) if layer.activation else x
    return x


def loss_of(network):
    return lambda layers, x: jnp.sin(network(layers, x)).sum()


def gradients(network):
    return jax.value_and_grad(loss_of(network), (0, 1))


def count_kernels(function, *arguments):
    return jax.jit(function).lower(*arguments).as_text().count("@jvec_kernel")


def assert_agree(make, *arguments, kernels):
    """`make(network)` is a function. Errors are relative to the largest number of each result."""
    assert count_kernels(make(dense.apply), *arguments) == kernels
    got, expected = (jax.jit(make(network))(*arguments) for network in (dense.apply, reference))
    assert jax.tree.structure(got) == jax.tree.structure(expected)
    for ours, theirs in zip(*map(jax.tree.leaves, (got, expected)), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, 0, 2e-5 * max(np.abs(theirs).max(initial=0), 1))


def example(rows=(50,), members=()):
    rng = np.random.default_rng(0)
    layers = random_layers(rng, [5, 19, 33, 3], ["swish", "tanh", None], [1, 0, 0], members)
    return layers, rng.normal(size=(*members, *rows, 5)).astype("f")


@pytest.mark.parametrize("seed", range(12))
def test_random_stacks_agree_forward_and_backward(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    target = [machine.host(), narrower(8), narrower(4)][seed % 3]
    monkeypatch.setattr(machine, "host", lambda: target)
    widths = rng.choice([1, 2, 7, 16, 17, 40, 64, 100, 128, 150], rng.integers(2, 5)).tolist()
    activations = rng.choice([None, "tanh", "relu", "swish"], 3)
    # Normalising one or two numbers cancels nearly all their digits, in flax too.
    norms = [width > 2 and rng.random() < 0.4 for width in widths[1:]]
    layers = random_layers(rng, widths, activations, norms)
    x = rng.normal(size=(rng.choice([4, 47, 49, 300, 1025]), widths[0])).astype("f")
    assert_agree(lambda network: network, layers, x, kernels=1)
    assert_agree(gradients, layers, x, kernels=2)


@pytest.mark.parametrize("seed", range(3))
def test_inputs_that_are_mostly_zeros_give_the_same_bits(seed, monkeypatch):
    """A tile of rows skips its zeros if its first row has many."""
    rng = np.random.default_rng(seed)
    target = [machine.host(), narrower(8), narrower(4)][seed]
    monkeypatch.setattr(machine, "host", lambda: target)
    widths = [[400, 150, 3], [128, 5], [191, 64, 1]][seed]
    layers = random_layers(rng, widths, ["swish", None], [seed == 0, False], members=(2,))
    x = rng.normal(size=(2, 300, widths[0])).astype("f")
    x *= rng.random(x.shape) < rng.choice([0, 0.05, 1], (2, 300, 1))
    assert_agree(lambda network: jax.vmap(gradients(network)), layers, x, kernels=2)

    network = jax.jit(jax.vmap(dense.apply))
    outputs = [network(layers, np.insert(x[:, :40], 0, first, 1))[:, 1:] for first in (0, 1)]
    np.testing.assert_array_equal(*outputs)
    x[0, 0], x[0, 1, -1] = 0, np.nan
    assert np.argwhere(np.isnan(network(layers, x)).any(2)).tolist() == [[0, 1]]


def only_the_last_bias(network):
    def loss(bias, layers, x):
        return loss_of(network)([*layers[:-1], layers[-1].replace(bias=bias)], x)

    return lambda layers, x: jax.grad(loss)(layers[-1].bias, layers, x)


def by_row(function):
    return jax.vmap(function, (None, 0))


def in_a_scan(network):
    return lambda layers, x: jax.lax.map(lambda rows: network(layers, rows), x.reshape(2, -1, 5))


def along_itself(function):
    return lambda *inputs: jax.jvp(function, inputs, inputs)


@pytest.mark.parametrize(
    ("make", "kernels"),
    [
        pytest.param(lambda f: gradients(by_row(f)), 2, id="written for one sample"),
        pytest.param(lambda f: gradients(by_row(jax.jit(f))), 2, id="under jit"),
        pytest.param(lambda f: gradients(in_a_scan(f)), 2, id="in a scan"),
        pytest.param(lambda f: gradients(jax.checkpoint(f)), 3, id="rematerialised"),
        pytest.param(lambda f: jax.grad(loss_of(f)), 2, id="the weights alone"),
        pytest.param(lambda f: by_row(jax.grad(loss_of(f), 1)), 2, id="each input"),
        pytest.param(only_the_last_bias, 2, id="one weight"),
        pytest.param(lambda f: by_row(gradients(f)), 1, id="each sample's gradient"),
        pytest.param(along_itself, 1, id="forward mode"),
        pytest.param(lambda f: by_row(jax.jacfwd(f, 1)), 0, id="jacfwd"),
        pytest.param(lambda f: by_row(jax.jacrev(f, 1)), 2, id="jacrev"),
        pytest.param(lambda f: along_itself(gradients(f)), 0, id="forward over reverse"),
        pytest.param(lambda f: gradients(jax.grad(loss_of(f), 1)), 0, id="reverse over reverse"),
    ],
)
def test_transformations(make, kernels):
    assert_agree(make, *example(), kernels=kernels)


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (0, 1)])
def test_members_have_weights_of_their_own(axes):
    layers, x = example((3, 100), members=(3,))
    assert_agree(lambda f: jax.vmap(gradients(f), axes), layers, x, kernels=2)
    assert_agree(lambda f: gradients(by_row(jax.vmap(f, axes))), layers, x[None], kernels=2)


@pytest.mark.parametrize("rows", [(), (0,), (3,)])
def test_a_few_rows_are_left_to_xla(rows):
    assert_agree(gradients, *example(rows), kernels=0)


def test_neither_threads_nor_other_members_nor_other_rows_change_a_bit(monkeypatch):
    layers, x = example((1000,), members=(3,))
    monkeypatch.setattr(emitter, "_WORK_FOR_A_THREAD", 1)

    def run(cores, function, *arguments):
        monkeypatch.setattr(launch, "count_cores", lambda: cores)
        return jax.jit(lambda *inputs: function(*inputs))(*arguments)

    def both(layers, x):
        y, pull_back = jax.vjp(dense.apply, layers, x)
        return y, pull_back(y)

    expected = run(1, jax.vmap(both), layers, x)
    for cores in (2, 5, 50):
        assert_same(run(cores, jax.vmap(both), layers, x), expected, 0)
    layers, x, expected = jax.tree.map(lambda each: each[1], (layers, x, expected))
    assert_same(run(2, both, layers, x), expected, 0)
    assert_same(run(2, dense.apply, layers, x[7:18]), expected[0][7:18], 0)


@pytest.mark.parametrize("activation", dense.ACTIVATIONS)
def test_activations_from_tiny_to_huge(activation):
    sizes = np.geomspace(1e-30, 1e30, 2000), np.linspace(0, 20, 2000)
    x = np.concatenate([*sizes, *(-each for each in sizes)]).astype("f")[:, None]
    got = jax.jit(dense.apply)([dense.Layer(np.ones((1, 1), "f"), np.zeros(1, "f"), activation)], x)
    x = x.astype(float)
    exact = {"relu": x.clip(0), "swish": x * (1 + np.tanh(x / 2)) / 2, "tanh": np.tanh(x)}
    scale = np.abs(exact[activation]) + np.minimum(np.abs(x), 17) * (activation == "swish")
    assert (np.abs(got - exact[activation]) <= 3.1e-7 * scale).all()
    assert activation != "tanh" or np.abs(got).max() == 1


@pytest.mark.parametrize("activation", dense.ACTIVATIONS)
def test_nan_stays_in_its_row(activation):
    layers, x = example()
    x[7, 2] = np.nan
    y = jax.jit(dense.apply)([layer.replace(activation=activation) for layer in layers], x)
    assert np.isnan(y[7]).all()
    assert np.isnan(y).sum() == y.shape[1]


def test_the_xla_backend_has_no_kernels(monkeypatch):
    with dense.use_backend("xla"):
        assert_agree(lambda network: gradients(by_row(network)), *example((4, 9)), kernels=0)
    monkeypatch.setenv("JVEC_BACKEND", "xla")
    assert_agree(lambda network: jax.vmap(gradients(network)), *example(members=(2,)), kernels=0)


def test_other_dtypes(x64):
    layers, x = example()
    assert_agree(gradients, layers, x, kernels=2)
    assert_agree(gradients, layers, x.astype(float), kernels=0)
    assert_agree(lambda network: network, layers, x > 0, kernels=1)


def test_outside_jit_and_for_export():
    layers, x = example()
    assert_same(gradients(dense.apply)(layers, x), gradients(reference)(layers, x), 1e-4)
    rows = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("rows"), 5), np.float32)
    function = jax.jit(lambda x: gradients(dense.apply)(layers, x)[1][1])
    exported = jax.export.export(function, platforms=["cpu", "cuda", "tpu"])(rows)
    assert "jvec_kernel" not in exported.mlir_module()
    assert_same(exported.call(x), function(x), 1e-4)


@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_rows_on_several_devices(kind):
    mesh, rows = jax.make_mesh((2,), ("rows",), (kind,)), PartitionSpec("rows")
    layers, x = example()
    x = jax.device_put(x, NamedSharding(mesh, rows))

    def on_each(network, **options):
        specs = {"in_specs": (PartitionSpec(), rows), "out_specs": rows}
        return gradients(jax.shard_map(network, mesh=mesh, **specs, **options))

    with jax.set_mesh(mesh):
        assert_agree(lambda network: gradients(by_row(network)), layers, x, kernels=0)
        assert_agree(on_each, layers, x, kernels=0)
        assert_agree(lambda network: on_each(network, check_vma=False), layers, x, kernels=2)


def test_arm_gets_code():
    arm = machine.Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", 4)
    stack = Stack((LayerShape(5, 19, "swish", True), LayerShape(19, 3, None, False)))
    for task in emitter.Forward(stack, True), emitter.Backward(stack, True, True):
        code = machine.assemble(emitter.generate(task, arm).text, arm)
        assert int.from_bytes(code[18:20], "little") == 183  # ELF's number for aarch64


def test_the_module_draws_and_computes_what_flaxs_layers_do():
    class Plain(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = nn.relu(nn.LayerNorm(name="dense0_norm")(nn.Dense(8, name="dense0")(x)))
            return nn.Dense(2, name="dense1")(x)

    modules, x = (dense.MLP((8, 2), "relu", layer_norm=True), Plain()), example((6, 2))[1]
    ours, theirs = (jax.jit(each.init_with_output)(jax.random.key(0), x) for each in modules)
    assert_same(ours[1], theirs[1], 0)
    assert_same(ours[0], theirs[0], 1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"activation": "gelu"}, "activation of layer 1 must be one of relu, swish, tanh or None"),
        ({"kernel": np.ones((20, 33))}, r"kernel of layer 1 must be \[19, outputs\], got \(20, 33"),
        ({"bias": np.ones(1)}, r"bias of layer 1.* shape \(33,\); got \(1,\)"),
        ({"norm": (np.ones(33),)}, "both parts of any norm"),
    ],
)
def test_a_wrong_layer_is_named(change, message):
    layers, x = example()
    layers[1] = layers[1].replace(**change)
    with pytest.raises(ValueError, match=message):
        dense.apply(layers, x)
