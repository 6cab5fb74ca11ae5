"""A capsule that touches another shape along a line."""

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jvec import physics

from mujoco_reference import accelerations, in_mujoco, load

# Each has its top at z = 0.1. Its frame is turned, so that no product is exact.
SUPPORTS = {
    "capsule": 'type="capsule" size="0.1 0.3" zaxis="1 0 0"',
    "side": 'type="cylinder" size="0.1 0.3" zaxis="1 0 0"',
    "cap": 'type="cylinder" size="0.3 0.1" euler="0 0 0.1"',
}
YAW = Rotation.from_euler("z", 0.4)


def scene(support, margin=0, yaw=0.4):
    text = f"""<mujoco><compiler angle="radian"/><worldbody>
        <body euler="0 0 {yaw}"><geom {SUPPORTS[support]} margin="{margin}"/></body>
        <body><freejoint/><geom type="capsule" size="0.05 0.2" zaxis="1 0 0"/></body>
        </worldbody></mujoco>"""
    return load(text)


def lying(position, turn):
    """`qpos` from a position and a rotation vector in the support's frame."""
    quaternion = (YAW * Rotation.from_rotvec(turn)).as_quat(scalar_first=True)
    return np.concatenate([YAW.apply(position), quaternion], -1)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("support", "most_tilt"), [("capsule", 1.2e-4), ("cap", 0.12)])
def test_two_contacts_push_as_in_mujoco(support, most_tilt):
    """Over the middle, past the edge and beyond it; within MuJoCo's angle and just outside it."""
    model, reference = scene(support, margin=0.004)
    rng, count = np.random.default_rng(0), 600
    width, yaw = (0.3, 3) if support == "cap" else (0.05, most_tilt)
    position = rng.uniform([-0.55, -width, 0.13], [0.55, width, 0.155], (count, 3))
    qpos = lying(position, rng.uniform(-1, 1, (count, 3)) * [0, most_tilt, yaw])
    qvel = rng.normal(size=(count, 6))
    expected = [in_mujoco(reference, *state, [], 0) for state in zip(qpos, qvel, strict=True)]
    assert np.bincount([data.ncon for data in expected])[1:].min() > 100
    got = jax.vmap(accelerations, (None, 0, 0))(model, qpos, qvel)
    np.testing.assert_allclose(got, [data.qacc for data in expected], 1e-5, 1e-3)


@pytest.mark.parametrize("support", SUPPORTS)
def test_it_comes_to_rest_in_float32_at_mujocos_depth(support):
    model, _ = scene(support)
    qpos = lying([[0, 0, 0.155], [0.05, 0, 0.155]], [[0, 0, 0]] * 2)
    # Rounding would in time roll it off a round support.
    step = jax.jit(jax.vmap(lambda qpos: physics.step(model, qpos, np.zeros(6), substeps=200)[:2]))
    rested, qvel = step(qpos)
    assert abs(qvel).max() < 1e-3
    # On a cylinder's side, MuJoCo rests only where the symmetry is exact.
    centred = in_mujoco(scene(support, yaw=0)[1], [0, 0, 0.155, 1, 0, 0, 0], 0, [], 200)
    assert abs(centred.qvel).max() < 1e-3
    np.testing.assert_allclose(rested[:, 2], centred.qpos[2], atol=1e-6)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("axis", "written_at"), [("0 1 0", 0.5), ("0 0 1", 0)])
def test_parallel_limbs_of_one_robot(axis, written_at):
    """Fingers that close in one plane, and limbs that are written side by side."""
    limb = '<geom type="capsule" size="0.05" fromto="0 0 0 0.4 0 0"/>'
    text = f"""<mujoco><compiler angle="radian"/><worldbody>
        <body><joint type="slide"/><geom size="0.01"/>
        <body euler="0 {written_at} 0"><joint axis="0 1 0"/>{limb}</body>
        <body pos="0.1 0 0.09"><joint axis="{axis}"/>{limb}</body></body></worldbody></mujoco>"""
    (model, reference), qpos = load(text), np.array([0.0, -written_at, 0])
    expected = in_mujoco(reference, qpos, 0, [], 0)
    assert expected.ncon == 2
    np.testing.assert_allclose(accelerations(model, qpos, np.zeros(3)), expected.qacc, 1e-8, 1e-8)
