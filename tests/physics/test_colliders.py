"""Each collider's contacts against MuJoCo's, in random and in aligned poses."""

import jax
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jvec import physics
from jvec.physics._colliders import collider_for
from jvec.physics._colliders.geoms import Geom
from jvec.physics._pairs import sizes_of

from mujoco_reference import converge

pytestmark = pytest.mark.usefixtures("x64")

HEIGHTS = " ".join(map(str, np.random.default_rng(0).random(42)))
SCENE = f"""<mujoco>
    <asset><hfield name="h" nrow="6" ncol="7" size="0.5 0.4 0.1 0.5" elevation="{HEIGHTS}"/></asset>
    <worldbody><geom {{}} margin="{{}}"/><body><freejoint/><geom {{}}/></body></worldbody>
    </mujoco>"""
SHAPES = {
    "plane": 'type="plane" size="1 1 1"',
    "hfield": 'type="hfield" hfield="h"',
    "sphere": 'size="0.11"',
    "capsule": 'type="capsule" size="0.08 0.25"',
    "ellipsoid": 'type="ellipsoid" size="0.1 0.2 0.3"',
    "cylinder": 'type="cylinder" size="0.15 0.2"',
    "box": 'type="box" size="0.3 0.2 0.13"',
    "plank": 'type="box" size="0.35 0.1 0.15"',
}


def compare(first, second, poses):
    """For each pose: the worst error, and MuJoCo's rows of a distance, a point and a normal."""
    margin = 0.01 * (first != "hfield")
    text = SCENE.format(SHAPES[first], margin, SHAPES[second])
    reference = converge(mujoco.MjModel.from_xml_string(text))
    d, data, expected, geoms = physics.load(reference).description, mujoco.MjData(reference), [], []
    for data.qpos in poses:
        mujoco.mj_fwdPosition(reference, data)
        expected.append(np.c_[data.contact.dist, data.contact.pos, data.contact.frame[:, :3]])
        geoms.append([data.geom_xpos.copy(), data.geom_xmat.reshape(2, 3, 3).copy()])

    def collide(centres, rotations):
        pair = (Geom(centres[i], rotations[i], jax.numpy.array(sizes_of(d)[i])) for i in d.pairs[0])
        gaps = collider_for(d, *d.pairs[0]).collide(*pair, margin)
        normal = jax.numpy.broadcast_to(gaps.normal, gaps.point.shape)
        numbers = jax.numpy.c_[gaps.distance, gaps.point, normal]
        return numbers, (gaps.share > 0) & (gaps.distance < margin)

    found = jax.jit(jax.vmap(collide))(*map(np.array, zip(*geoms, strict=True)))
    errors = []
    for theirs, numbers, is_real in zip(expected, *map(np.array, found), strict=True):
        ours = numbers[is_real]
        apart = abs(ours[:, None] - theirs).max(2)
        worst = max(apart.min(axis, initial=1).max(initial=0) for axis in range(2))
        errors.append(worst if len(ours) == len(theirs) else np.inf)
    return np.array(errors), expected


def random_poses(count, reach):
    rng = np.random.default_rng(0)
    return np.c_[rng.uniform(-1, 1, (count, 3)) * reach, rng.normal(size=(count, 4))]


@pytest.mark.parametrize(
    ("first", "second", "counts"),
    [
        ("plane", "ellipsoid", {0, 1}),
        ("plane", "cylinder", {0, 1, 2, 3, 4}),
        ("plane", "box", {0, 1, 2, 3, 4}),
        ("box", "sphere", {0, 1}),
        ("box", "plank", {0, 1, 2, 3, 4, 5}),
    ],
)
def test_random_poses(first, second, counts):
    errors, contacts = compare(first, second, random_poses(1000, [0.5, 0.4, 0.35]))
    assert errors.max() < 1e-9
    assert counts <= set(map(len, contacts))


def test_a_capsule_against_a_box():
    """Once its axis is inside, MuJoCo may put the second contact elsewhere."""
    errors, contacts = compare("box", "capsule", random_poses(1000, [0.5, 0.4, 0.35]))
    is_deep = np.array([x[:, 0].min(initial=0) < -0.08 for x in contacts])
    assert errors[~is_deep].max() < 1e-9
    assert {len(contacts[i]) for i in np.flatnonzero(~is_deep)} == {0, 1, 2}
    assert np.median(errors[is_deep]) < 1e-9


def test_a_sphere_on_a_height_field():
    """MuJoCo finds these by iteration, so it has fewer digits and breaks near ties its own way."""
    poses = random_poses(1000, [0.5, 0.4, 0.04]) + np.eye(7)[2] * 0.16
    errors, contacts = compare("hfield", "sphere", poses)
    assert np.count_nonzero(errors > 1e-5) <= 3
    assert {0, 1, 2, 3, 4, 5} <= set(map(len, contacts))


@pytest.mark.parametrize(("shape", "height"), [("box", 0.255), ("plank", 0.275)])
def test_a_box_that_lies_flat_on_another(shape, height):
    """In line with it, turned, overhanging, and tilted a little."""
    places = [[0, 0], [0.05, 0], [0.07, -0.03], [0.4, 0.1]]
    turns = Rotation.from_rotvec([[0, 0, 0], [0, 0, 0.5], [0, 0, np.pi / 2], [0.01, 0.02, 0.7]])
    poses = [[*xy, height, *q] for xy in places for q in turns.as_quat(scalar_first=True)]
    errors, contacts = compare("box", shape, np.array(poses))
    assert errors.max() < 1e-9
    assert len(contacts[0]) == 4
    assert max(map(len, contacts)) >= 6
