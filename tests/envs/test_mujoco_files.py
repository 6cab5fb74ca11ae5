"""A task with a model file of the user's, which may be edited at any time."""

import dataclasses
import pickle

import jax
import numpy as np
import pytest

import jvec
from jvec import physics

CART = """<mujoco><include file="motor.xml"/><worldbody><body>
    <joint name="rail" type="slide" axis="1 0 0"/><geom size="0.1" rgba="1 0 0 1"/>
    <body><joint axis="0 1 0"/><geom type="capsule" size="0.05" fromto="0 0 0 0.1 0 0.6"/></body>
    </body></worldbody></mujoco>"""
MOTOR = '<mujoco><actuator><motor joint="rail" gear="100" ctrlrange="-1 1"/></actuator></mujoco>'


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(cart=CART, motor=MOTOR, name="cart.xml"):
        (tmp_path / name).write_text(cart)
        (tmp_path / "motor.xml").write_text(motor)
        return jvec.make("InvertedPendulum-v5", xml_file=name)

    return make


def test_make_notices_an_edit_and_an_environment_keeps_its_model(make, tmp_path):
    first, edited = make(), make(motor=MOTOR.replace("100", "50"))
    assert make() == first != edited
    assert first.xml_file == edited.xml_file[:] == str(tmp_path / "cart.xml")
    (tmp_path / "cart.xml").unlink()
    gear = jax.jit(lambda env: env.model.actuator_gear[0])
    copies = first.replace(motor_scale=2.0), pickle.loads(pickle.dumps(edited))
    assert [gear(env) for env in (first, edited, *copies)] == [100, 50, 200, 50]


def test_the_fingerprint_follows_the_model_alone(make, tmp_path):
    env = make()
    assert env.fingerprint == "8d39eea66bfb0c1f"  # stored runs hold these, so they must not change
    assert jvec.make("InvertedPendulum-v5").fingerprint is None
    restyled = CART.replace("<body>", "<!-- a part -->\n<body>").replace("1 0 0 1", "0 0 1 1")
    assert make(restyled, name="other.xml").fingerprint == env.fingerprint
    edits = make(CART.replace("0.05", "0.05001")), make(motor=MOTOR.replace("100", "101"))
    assert len({x.fingerprint for x in (env, *edits)}) == 3

    physics.save(env.model, "cart.json")
    assert env.replace(xml_file="cart.json").fingerprint == env.fingerprint

    # Another machine may round otherwise, and so choose other principal axes for the ball.
    d = env.model.description
    iquat = np.array([d.body_iquat[0], [0.5, 0.5, 0.5, 0.5], -d.body_iquat[2]])
    rounded = {"body_mass": d.body_mass * (1 + 1e-15), "body_ipos": d.body_ipos - 1e-17}
    assert dataclasses.replace(d, body_iquat=iquat, **rounded).fingerprint == env.fingerprint


def test_a_file_with_gymnasiums_name_comes_before_the_built_in_model(make):
    assert make(name="inverted_pendulum.xml").fingerprint == make().fingerprint
    with pytest.raises(FileNotFoundError, match=r"hopper\.xml"):
        jvec.make("Hopper-v5", xml_file="./hopper.xml")
    with pytest.raises(TypeError, match="xml_file must be a path"):
        jvec.make("Hopper-v5", xml_file=3)
