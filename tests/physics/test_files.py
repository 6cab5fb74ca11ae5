"""Loading models, and refusing by name what is not simulated."""

import json
import sys

import numpy as np
import pytest

import jvec
from jvec import physics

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


REFUSED = {
    "ball joints": arm(joint='type="ball"'),
    "frictionloss": arm(joint='frictionloss="1"'),
    "actuatorfrcrange": arm(joint='actuatorfrcrange="-1 1"'),
    "polynomial stiffness": arm(joint='stiffness="1 2"'),
    "polynomial damping": arm(joint='damping="1 2"'),
    "both ends of its range": arm(joint='range="0 1" margin="1"'),
    "a spring on a free joint": arm(joint='type="free" stiffness="1"'),
    "gravcomp": arm(body='gravcomp="1"'),
    "mocap": arm(world='<body mocap="true"/>'),
    "gap": arm(geom='gap="0.1"'),
    "adhesion": arm(geom='adhesion="1"'),
    "fluidshape": arm(geom='fluidshape="ellipsoid"'),
    "plane and box": arm(world=FLOOR).replace('"g" size="0.1"', '"g" type="box" size="1 1 1"'),
    "plane and cylinder": arm(world=FLOOR, geom='type="cylinder" fromto="0 0 0 1 0 0"'),
    "condim 6": arm(world=FLOOR, geom='condim="6"'),
    "elliptic": arm('<option cone="elliptic"/>'),
    "implicitfast": arm('<option integrator="implicitfast"/>'),
    "noslip": arm('<option noslip_iterations="2"/>'),
    "fricmix": arm('<option fricmix="min"/>'),
    "flag gravity": arm('<option><flag gravity="disable"/></option>'),
    "flag override": arm('<option><flag override="enable"/></option>'),
    "equality": arm('<equality><joint joint1="a" joint2="b"/></equality>'),
    "contact pairs": arm('<contact><pair geom1="g" geom2="h"/></contact>'),
    "sensors": arm('<sensor><jointpos joint="a"/></sensor>'),
    "servos": actuator('<position joint="a"/>'),
    "gainprm": actuator('<general joint="a" gainprm="2"/>'),
    "dyntype": actuator('<general joint="a" dyntype="filter"/>'),
    "forcerange": actuator('<motor joint="a" forcerange="-1 1"/>'),
    "anything but a joint": actuator('<motor site="s"/>'),
    "tendon limits": tendon('range="0 1"'),
    "tendon stiffness": tendon('stiffness="1"'),
    "spatial": arm('<tendon><spatial><site site="s"/><site site="t"/></spatial></tendon>'),
}


@pytest.mark.parametrize("feature", REFUSED)
def test_a_feature_is_refused_by_name(feature, load):
    with pytest.raises(ValueError, match=f"robot.xml: jvec.physics does not simulate .*{feature}"):
        load(REFUSED[feature])


def test_all_features_are_named_at_once(load):
    with pytest.raises(ValueError, match=r"frictionloss; elliptic cones$"):
        load(arm('<option cone="elliptic"/>', joint='frictionloss="1"'))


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


def test_saving_changes_nothing(load, tmp_path):
    model = jvec.make("Humanoid-v5").model
    physics.save(model, tmp_path / "a.json")
    text = (tmp_path / "a.json").read_text()
    assert load(text, "b.json", "utf-16").description == model.description

    values = json.loads(text)
    damaged = {
        "Expecting|Unterminated": text[:900],
        "not in format 1": json.dumps(values | {"format": 2}),
        "has no qpos0": json.dumps({k: v for k, v in values.items() if k != "qpos0"}),
        r"body_mass should have the shape \(14,\)": json.dumps(values | {"body_mass": [1]}),
    }
    for message, text in damaged.items():
        with pytest.raises(ValueError, match=f"c.json: .*({message})"):
            load(text, "c.json")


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
