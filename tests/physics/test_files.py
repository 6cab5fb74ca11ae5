"""Loading models, and refusing by name what is not simulated."""

import json
import sys
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest

import jvec
from jvec import physics

from mujoco_reference import scale_masses
from random_robots import heap, mechanism

ARM = """<mujoco>{top}<worldbody>{world}
    <body name="upper" {body}><joint name="a" {joint}/><geom name="g" size="0.1" {geom}/>
    <site name="s"/><body name="lower" pos="0 0 1"><joint name="b"/><geom name="h" size="0.1"/>
    <site name="t"/></body></body></worldbody></mujoco>"""
FLOOR = '<geom type="plane" size="1 1 1"/>'


def arm(top="", world="", body="", joint="", geom=""):
    return ARM.format(top=top, world=world, body=body, joint=joint, geom=geom)


def actuator(element):
    return arm(f"<actuator>{element}</actuator>")


def tendon(attributes):
    return arm(f'<tendon><fixed {attributes}><joint joint="a" coef="1"/></fixed></tendon>')


@pytest.fixture
def load(tmp_path):
    def load(text, name="robot.xml", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding, newline="")
        return physics.load(tmp_path / name)

    return load


def sensor(element, world=""):
    return arm(f"<sensor>{element}</sensor>", world)


def hills(geom, rows=3):
    asset = f'<asset><hfield name="f" nrow="{rows}" ncol="3" size="1 1 0.1 0.1"/></asset>'
    return arm(asset, '<geom type="hfield" hfield="f"/>', geom=geom)


MESH = '<asset><mesh name="m" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/></asset>'
PULLEY = '<geom name="p" size="0.1" pos="0 0 0.5" contype="0" conaffinity="0"/>'
REFUSED = {
    "polynomial stiffness": arm(joint='stiffness="1 2"'),
    "polynomial damping": arm(joint='damping="1 2"'),
    "both ends of its range": arm(joint='range="0 1" margin="1"'),
    "gap": arm(geom='gap="0.1"'),
    "adhesion": arm(geom='adhesion="1"'),
    "fluidshape": arm(geom='fluidshape="ellipsoid"'),
    "sphere and ellipsoid": arm(world='<geom type="ellipsoid" size="1 2 3"/>'),
    'meshes that collide .give them contype="0"': arm(MESH, '<geom type="mesh" mesh="m"/>'),
    "hfield and capsule": hills('type="capsule" fromto="0 0 0 1 0 0"'),
    "margin against a height field": hills('margin="0.1"'),
    "wider than 3 cells": hills("", 99),
    "implicit integrator": arm('<option integrator="implicit"/>'),
    "fluid together with implicitfast": arm('<option integrator="implicitfast" density="1"/>'),
    "noslip": arm('<option noslip_iterations="2"/>'),
    "fricmix": arm('<option fricmix="min"/>'),
    "flag override": arm('<option><flag override="enable"/></option>'),
    "rangefinder sensors": sensor('<rangefinder site="s"/>'),
    "in no order": sensor('<contact data="force"/>', FLOOR),
    "dyntype muscle": actuator('<muscle joint="a" lengthrange="0 1"/>'),
    "actuators on a site": actuator('<motor site="s"/>'),
    "free or ball joint": arm('<actuator><motor joint="a"/></actuator>', joint='type="ball"'),
    "tendon armature": tendon('armature="1"'),
    "tendons over a sphere": arm(
        '<tendon><spatial><site site="s"/><geom geom="p"/><site site="t"/></spatial></tendon>',
        PULLEY,
    ),
}


@pytest.mark.parametrize("feature", REFUSED)
def test_a_feature_is_refused_by_name(feature, load):
    with pytest.raises(ValueError, match=f"robot.xml: jvec.physics does not simulate .*{feature}"):
        load(REFUSED[feature])


def test_all_features_are_named_at_once(load):
    with pytest.raises(ValueError, match=r"gap; a joint whose margin .* range$"):
        load(arm(geom='gap="0.1"', joint='range="0 1" margin="1"'))


def test_filters_choose_the_pairs(load):
    assert load(arm()).description.pairs.tolist() == []  # parent and child
    assert load(arm(world=FLOOR)).description.pairs.tolist() == [[0, 1], [0, 2]]
    excluded = arm('<contact><exclude body1="lower" body2="world"/></contact>', FLOOR)
    assert load(excluded).description.pairs.tolist() == [[0, 1]]


def test_a_model_with_no_motor_limit_or_contact_swings(load):
    model = load(arm(joint='axis="0 1 0"'))
    assert physics.step(model, [0.1, 0], [0, 0]).qvel[0] > 0


def test_a_file_as_windows_saves_it(load):
    saved = load(arm().replace("\n", "\r\n"), "Röbot 1.XML", "utf-8-sig")
    assert saved.description == load(arm()).description


def test_a_string_a_spec_and_a_compiled_model_load_like_the_file(load):
    text = mechanism(0)
    sources = f"\n {text}", mujoco.MjSpec.from_string(text), mujoco.MjModel.from_xml_string(text)
    assert {physics.load(source).description for source in sources} == {load(text).description}
    with pytest.raises(TypeError, match="a path, MJCF in a string, an MjModel or an MjSpec; got 3"):
        physics.load(3)


def test_names_ranges_and_keyframes():
    keys = '<keyframe><key name="bent" qpos="1 2" ctrl="3 4" act="5"/></keyframe>'
    motors = '<motor joint="a"/><general name="slow" joint="b" dyntype="filter"/>'
    sensors = '<gyro site="s"/><framequat name="turn" objtype="site" objname="t"/>'
    top = f"{keys}<actuator>{motors}</actuator><sensor>{sensors}</sensor>"
    model = physics.load(arm(top, joint='range="-90 0"'))
    ids = model.joint_id("b"), model.geom_id("h"), model.site_id("t"), model.actuator_id("slow")
    assert ids == (1, 1, 1, 1)
    assert model.sensor_slice("turn") == slice(3, 7)
    assert model.jnt_range.tolist() == [[-np.pi / 2, 0], [-np.inf, np.inf]]
    assert [x.tolist() for x in model.keyframe("bent")] == [[1, 2], [0, 0], [3, 4], [5]]
    with pytest.raises(ValueError, match=r"no keyframe 'home'; there are \['bent'\]"):
        model.keyframe("home")
    with pytest.raises(ValueError, match=r"pass act=: zeros\(1\)"):
        physics.step(model, [0, 0], [0, 0])


@pytest.mark.parametrize("text", [mechanism(0), heap(0, "elliptic"), hills("")], ids=range(3))
def test_every_feature_survives_saving(text, tmp_path):
    physics.save(model := physics.load(text, max_contacts=7), tmp_path / "a.json")
    assert physics.load(tmp_path / "a.json").description == model.description


def test_a_file_in_format_1_keeps_its_numbers_and_its_fingerprint():
    """Runs have recorded that fingerprint."""
    path = Path(__file__).parent / "fixtures" / "hopper_format_1.json"
    d, stored = physics.load(path).description, json.loads(path.read_text())
    assert stored.pop("format") == 1
    assert {name: getattr(d, name).tolist() for name in stored} == stored
    assert d.fingerprint == physics.load(HOPPER).description.fingerprint == "e8c3abf23faf967f"


def test_a_model_past_a_limit_is_refused():
    link = '<body pos="0 0 0.1"><joint axis="0 1 0"/><geom size="0.01"/>'
    with pytest.raises(ValueError, match="more than 200 degrees of freedom, which is the limit"):
        physics.load(arm(world=link * 400 + "</body>" * 400))
    swarm = "<body><freejoint/>" + '<geom size="0.1"/>' * 150 + "</body>"
    with pytest.raises(ValueError, match="more than 20,000 pairs of geoms"):
        physics.load(arm(world=swarm * 2))


def test_saving_changes_nothing(load, tmp_path):
    model = jvec.make("Humanoid-v5").model
    physics.save(model, tmp_path / "a.json")
    text = (tmp_path / "a.json").read_text()
    assert load(text, "b.json", "utf-16").description == model.description

    values = json.loads(text)
    damaged = {
        "Expecting|Unterminated": text[:900],
        "not in format 1 or 2": json.dumps(values | {"format": 3}),
        "has no qpos0": json.dumps({k: v for k, v in values.items() if k != "qpos0"}),
        r"body_mass should have the shape \(14,\)": json.dumps(values | {"body_mass": [1]}),
    }
    for message, text in damaged.items():
        with pytest.raises(ValueError, match=f"c.json: .*({message})"):
            load(text, "c.json")


HOPPER = Path(jvec.envs.__file__).parent / "mujoco" / "models" / "hopper.json"


def edited(name, index, value):
    """Hopper's file, with one entry changed. An index of None stands for the whole field."""
    values = json.loads(HOPPER.read_text())
    if index is None:
        values[name] = value
    else:
        values[name][index] = value
    return json.dumps(values)


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("jnt_type", 3, 1, "does not simulate an actuator on a free or ball joint"),
        ("geom_type", 4, 4, "does not simulate contacts of capsule and ellipsoid"),
        ("jnt_margin", 5, 1.0, "does not simulate a joint whose margin"),
        ("geom_gap", None, [1] * 5, "does not simulate the field 'geom_gap'"),
        ("dof_frictionloss", 2, -1, r"dof_frictionloss\[2\] must not be negative"),
        ("integrator", None, 2, r"integrator must be one of \(0, 1, 3\)"),
        ("geom_condim", 1, 2, r"geom_condim\[1\] must be one of"),
        ("geom_type", 1, 7, "does not simulate meshes that collide"),
        ("pairs", 2, [0, 5], r"pairs\[2\] must be from 0 to 4"),
        ("pairs", 2, [1, 0], r"pairs\[2\] must have the lower"),
        ("pairs", 2, [1, 1], r"pairs\[2\] must have a joint between"),
        ("pairs", 2, [3, 1], "pairs must all differ"),
        ("geom_bodyid", 1, -1, r"geom_bodyid\[1\] must be from 0 to 4"),
        ("actuator_trnid", 0, [6, -1], r"actuator_trnid\[0\] must be an index"),
        ("body_parentid", 2, 3, r"body_parentid\[2\] must be an earlier body"),
        ("jnt_bodyid", 0, 2, r"jnt_bodyid\[1\] must not fall"),
        ("jnt_type", 0, 0, r"jnt_type\[0\] must be free only"),
        ("jnt_qposadr", 3, 9, r"jnt_qposadr\[3\] must follow"),
        ("dof_jntid", 3, 9, "dof_jntid must give"),
        ("body_name", 2, "torso", "body_name must not repeat"),
        ("body_mass", 2, -1, r"body_mass\[2\] must not be negative"),
        ("body_mass", 2, 0, r"body_mass\[2\] must be positive"),
        ("body_inertia", 2, [1, -1, 1], r"body_inertia\[2\] must not be negative"),
        ("body_inertia", 2, [1, 1, 5], r"body_inertia\[2\] must have no moment above"),
        ("body_quat", 2, [0] * 4, r"body_quat\[2\] must not be zero"),
        ("jnt_axis", 2, [0, 2, 0], r"jnt_axis\[2\] must have length 1"),
        ("jnt_range", 3, [1, -1], r"jnt_range\[3\] must rise"),
        ("actuator_ctrlrange", 0, [1, -1], r"actuator_ctrlrange\[0\] must rise"),
        ("geom_size", 1, [0.1, 0, 0], r"geom_size\[1\] must be positive"),
        ("timestep", None, 0, "timestep must be positive"),
        ("dof_damping", 3, np.nan, r"dof_damping\[3\] must be finite"),
        ("dof_damping", 3, None, "dof_damping must hold only numbers"),
        ("geom_bodyid", 1, 1.5, "geom_bodyid must hold only integers"),
        ("jnt_limited", 1, "false", "jnt_limited must hold only true and false"),
        ("body_pos", 1, [0], "the rows of its body_pos differ"),
    ],
)
def test_json_is_refused_where_mjcf_would_be(name, index, value, message, load):
    with pytest.raises(ValueError, match=f"a.json: .*{message}"):
        load(edited(name, index, value), "a.json")


def test_an_impossible_model_is_neither_loaded_from_mjcf_nor_saved(load, tmp_path):
    with pytest.raises(ValueError, match=r"robot\.xml: its timestep must be positive"):
        load(arm('<option timestep="-1"/>'))
    (path := tmp_path / "a.json").write_text("precious")
    with pytest.raises(ValueError, match=r"cannot save.*body_mass\[1\] must not be negative"):
        physics.save(load(arm()).scaled(mass=-1), path)
    assert path.read_text() == "precious"


def test_the_softness_in_a_json_file_follows_its_masses(load):
    """The first release saved other masses beside the old weights."""
    reference = gymnasium.make("Hopper-v5").unwrapped.model
    reference.body_mass[2] = 9
    scale_masses(reference, 1)
    d = load(edited("body_mass", 2, 9), "a.json").description
    np.testing.assert_allclose(d.body_invweight0, reference.body_invweight0, 1e-12)
    np.testing.assert_allclose(d.dof_invweight0, reference.dof_invweight0, 1e-12)


def test_other_mistakes_are_named(load, tmp_path, monkeypatch):
    model = load(arm())
    with pytest.raises(FileNotFoundError, match=r"absent\.xml"):
        physics.load(tmp_path / "absent.xml")
    with pytest.raises(ValueError, match=r"robot\.xml: XML"):
        load(arm()[:50])
    with pytest.raises(ValueError, match="no joint"):
        load("<mujoco/>")
    with pytest.raises(ValueError, match=r"qvel must have the shape \(2,\).*vmap"):
        physics.step(model, np.zeros(2), np.zeros((5, 2)))
    with pytest.raises(ValueError, match=r"gravity must have the shape \(3,\)"):
        physics.step(model.replace(gravity=9.81), np.zeros(2), np.zeros(2))
    with pytest.raises(ValueError, match="substeps"):
        physics.step(model, np.zeros(2), np.zeros(2), substeps=0)
    with pytest.raises(ValueError, match="'upper', 'lower'"):
        model.body_id("uper")
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(ImportError, match=r"\.\[mujoco\]"):
        load(arm())


@pytest.mark.parametrize("shape", ["sphere", "capsule", "cylinder", "box", "ellipsoid"])
def test_the_camera_follows_a_shaded_body_over_moving_ground(shape, load):
    look = f'type="{shape}" size="0.5 0.4 0.3" euler="20 30 40" rgba="1 0 0 1"'
    body = f'<body pos="0 0 1"><freejoint/><geom {look} contype="0" conaffinity="0"/></body>'
    model = load(f"<mujoco><worldbody>{FLOOR}{body}</worldbody></mujoco>")
    here, there = (
        physics.render(model, model.qpos0 + x * np.eye(7)[0], size=48).astype(int) for x in (0, 9.3)
    )
    is_red = here[..., 0] > 4 * here[..., 1]
    assert is_red[24, 24]
    assert 0.02 < is_red.mean() < 0.3
    assert np.ptp(here[is_red, 0]) > 40
    np.testing.assert_allclose(here[20:28, 20:28], there[20:28, 20:28], atol=2)
    assert (here[-8:] != there[-8:]).mean() > 0.3
    assert np.ptp(physics.render(model, np.full(7, np.nan), size=8), (0, 1)).max() == 0
