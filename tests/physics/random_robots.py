"""Seeded MJCF models that use many features at once."""

import numpy as np

from jvec.physics._sensors import SENSORS


class Draws:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.choice = self.rng.choice

    def __call__(self, count, low=-1.0, high=1.0):
        return " ".join(map(str, self.rng.uniform(low, high, count)))

    def place(self, reach=0.1):
        return f'pos="{self(3, -reach, reach)}" quat="{self(4)}"'

    def softness(self, suffix=""):
        solref = self.choice(["0.02 1", "0.001 0.7", "0.05 1.3", "-900 -40"])
        solimp = self.choice(
            ["0.9 0.95 0.001", "0 0.8 0.05 0.3 3", "0.5 0.9 0.1 0.6 1", "0.6 0.9 0"]
        )
        return f'solref{suffix}="{solref}" solimp{suffix}="{solimp}"'

    def with_margin(self, suffix=""):
        return f'{self.softness(suffix)} margin="{self(1, 0, 0.02)}"'

    def surface(self, condims=(1, 3)):
        spin = self(2, 0.01, 0.1) if 4 in condims else ""
        return (
            f'condim="{self.choice(condims)}" priority="{self.choice([0, 0, 1])}" '
            f'friction="{self(1, 0.3, 1.5)} {spin}" {self.with_margin()}'
        )

    def joint(self, name, kind, more=""):
        is_ball = kind == "ball"
        return (
            f'<joint name="{name}" type="{kind}" axis="{self(3)}" pos="{self(3, -0.1, 0.1)}" '
            f'ref="{0 if is_ball else self(1, -0.1, 0.1)}" springref="{self(1)}" '
            f'stiffness="{self(1, 0, 5)}" damping="{self(1, 0, 2)}" armature="{self(1, 0, 0.1)}" '
            f'limited="{"true" if is_ball else self.choice(["true", "false"])}" '
            f'range="{0 if is_ball else -0.2} 0.25" {self.with_margin("limit")} {more}/>'
        )


def walkers(seed):
    """Two trees of round shapes in a fluid, on a tilted floor beside a fixed rail."""
    draw, joints = Draws(seed), []

    def geom():
        shape = f'type="{draw.choice(["sphere", "capsule"])}" size="{draw(2, 0.06, 0.16)}"'
        return f"<geom {shape} {draw.place()} {draw.surface()}/>"

    def joint():
        joints.append(f"joint{len(joints)}")
        return draw.joint(joints[-1], draw.choice(["hinge", "hinge", "slide"]))

    def body(inside, joint_count):
        own = "".join(joint() for _ in range(joint_count)) if joint_count >= 0 else "<freejoint/>"
        return f'<body {draw.place(0.2)}>{own}{geom()}<site pos="{draw(3)}"/>{inside}</body>'

    roots = draw.choice([-1, 3]) if seed > 1 else 4 * seed - 1
    first = body(body(body("", 1), 0) + body("", 2), roots)
    second = body("", -1) if seed % 2 else body(body("", 1), 0)
    motors = "".join(
        f'<motor joint="{name}" gear="{draw(1, 1, 9)}" {bounds}/>'
        for name, bounds in zip(joints, ['ctrlrange="-0.5 0.7"', ""], strict=False)
    )
    return f"""<mujoco><compiler angle="radian"/>
    <option integrator="{["RK4", "Euler"][seed % 2]}" timestep="0.004" gravity="{draw(2)} -9"
        density="{draw(1, 0, 90)}" viscosity="{draw(1, 0, 1)}" wind="{draw(3)}"
        impratio="{draw(1, 0.5, 3)}"/>
    <worldbody>
        <geom type="plane" size="5 5 1" pos="0 0 -0.2" zaxis="{draw(2, -0.3, 0.3)} 1"
            {draw.surface()}/>
        {geom()}{first}{second}
    </worldbody>
    <tendon><fixed><joint joint="joint0" coef="2"/><joint joint="joint1" coef="-1"/></fixed>
    </tendon>
    <actuator>{motors}</actuator></mujoco>"""


def mechanism(seed, integrator="Euler", flags=""):
    """No contact, but every joint, actuator, tendon and equality, and every other sensor."""
    draw = Draws(seed)

    def body(name, joints, inside="", more=""):
        more = more or f'gravcomp="{draw(1, 0)}"'
        return f"""<body name="{name}" {draw.place(0.3)} {more}>{joints}
            <geom name="{name}" type="box" size="{draw(3, 0.04, 0.1)}" {draw.place()} contype="0"/>
            <site name="{name}" {draw.place()}/>{inside}</body>"""

    def joint(name, kind, more=""):
        friction = f'frictionloss="{draw(1, 0, 3)}" {draw.softness("friction")}'
        return draw.joint(name, kind, f"{friction} {more}")

    def tendon():
        return (
            f'stiffness="{draw(1, 0, 9)}" damping="{draw(1, 0, 2)}" springlength="0.1 0.3" '
            f'frictionloss="{draw(1, 0, 2)}" {draw.softness("friction")} '
            + draw.with_margin("limit")
        )

    capped = 'actuatorfrcrange="-2 3" actuatorgravcomp="true"'
    hand = body("hand", joint("wrist", "ball"), body("tip", ""))
    arm = body("arm", joint("a", "hinge", capped) + joint("b", "slide"), hand)
    crawler = body("trunk", "<freejoint/>", body("tail", joint("c", "hinge") + joint("d", "hinge")))
    loose = body("loose", '<joint type="free" stiffness="2" damping="0.1" armature="0.01"/>')
    others = body("handle", "", more='mocap="true"') + body("post", "")
    affine = f'gaintype="affine" gainprm="{draw(3)}" biastype="affine" biasprm="{draw(3)}"'
    return f"""<mujoco><compiler angle="radian"/>
    <option integrator="{integrator}" timestep="0.003"><flag {flags}/></option>
    <worldbody>{arm}{crawler}{loose}{others}</worldbody>
    <tendon>
        <fixed name="belt" range="-0.2 0.1" {tendon()}>
            <joint joint="a" coef="2"/><joint joint="b" coef="-1"/></fixed>
        <spatial name="rope" range="0.7 0.9" {tendon()}>
            <site site="post"/><site site="tip"/><site site="tail"/></spatial>
    </tendon>
    <equality>
        <connect body1="tail" body2="hand" anchor="{draw(3, -0.2, 0.2)}" {draw.softness()}/>
        <weld body1="trunk" body2="handle" anchor="{draw(3, -0.2, 0.2)}" torquescale="0.4"
            {draw.softness()}/>
        <{["connect", "weld"][seed % 2]} site1="loose" site2="arm" solref="0.2 1"/>
        <weld body1="loose" active="false"/>
        <joint joint1="c" joint2="a" polycoef="{draw(5)}" {draw.softness()}/>
        <joint joint1="d" polycoef="0.1 0 0 0 0" solref="0.1 1"/>
        <tendon tendon1="belt" tendon2="rope" polycoef="{draw(5)}" solref="0.1 1"/>
    </equality>
    <actuator>
        <position name="servo" joint="a" kp="5" kv="0.5" ctrlrange="-1 1"/>
        <velocity joint="b" kv="2" gear="1.5" forcerange="-2 1"/>
        <general tendon="belt" {affine}/>
        <general tendon="rope" {affine} dyntype="filter" dynprm="0.05" actearly="true"/>
        <intvelocity joint="c" kp="3" actrange="-0.5 0.5"/>
        <position joint="d" kp="4" timeconst="0.02" dampratio="1"/>
        <damper joint="d" kv="2" ctrlrange="0 1"/>
    </actuator>
    <sensor>{"".join(_sensors(draw))}</sensor></mujoco>"""


def _sensors(draw):
    places = {"joint": "a", "tendon": "rope", "actuator": "servo", "body": "arm"}
    for kind, sensor in SENSORS.items():
        cutoff = f'cutoff="{draw.choice([0, 0, 0.5]) * sensor.has_cutoff}"'
        if kind.startswith("frame"):
            for own in sensor.objects:
                name, other = draw.choice(["hand", "tail", "loose", "handle"], 2, replace=False)
                base = f'reftype="{draw.choice(sensor.objects)}" refname="{other}"'
                base *= not kind.endswith("acc") and own != "geom"
                yield f'<{kind} objtype="{own}" objname="{name}" {base} {cutoff}/>'
        elif sensor.objects == ("site",):
            yield from (f'<{kind} site="{x}"/>' for x in ("hand", "tail", "loose", "post"))
        elif kind != "contact":
            name = "wrist" if kind.startswith("ball") else places[sensor.objects[0]]
            tag = kind.replace("actfrc", "actuatorfrc")
            yield f'<{tag} {sensor.objects[0]}="{name}" {cutoff}/>'


def heap(seed, cone):
    """Free shapes on a floor, with every `condim`, explicit pairs and sensors of contacts."""
    draw = Draws(seed)
    zones = draw.rng.permutation(["sphere", "capsule", "ellipsoid", "cylinder", "box"])

    def body(name, shape, zone, more=""):
        return f"""<body name="{name}" pos="{draw(2, -0.15, 0.15)} 0.15"><freejoint/>
            <geom name="{name}" type="{shape}" size="{draw(3, 0.09, 0.13)}"
                {draw.surface((1, 3, 4, 6))} {more}/>
            <site name="{name}" type="{zone}" size="{draw(3, 0.05, 0.12)}" {draw.place(0.05)}/>
            </body>"""

    names = ["ball", "rod", "crate", "brick", "drum"]
    shapes = ["sphere", "capsule", "box", "box", ["cylinder", "ellipsoid"][seed % 2]]
    bodies = map(body, names, shapes, zones, [""] * 4 + ['contype="2" conaffinity="2"'])
    everything = 'data="found force torque dist pos normal tangent"'
    return f"""<mujoco><option cone="{cone}" impratio="{draw(1, 1, 5)}"/>
    <worldbody>
        <geom name="floor" type="plane" size="5 5 1" contype="3" {draw.surface()}/>{"".join(bodies)}
    </worldbody>
    <contact>
        <pair geom1="crate" geom2="ball" condim="6" friction="{draw(2, 0.3)} {draw(3, 0.01, 0.1)}"
            {draw.with_margin()}/>
        <pair geom1="floor" geom2="rod" condim="4" friction="{draw(2, 0.3)} 0.05"/>
    </contact>
    <sensor>
        {"".join(f'<touch site="{name}"/>' for name in names)}
        <force site="crate"/><torque site="crate"/><accelerometer site="rod"/>
        <contact geom1="brick" geom2="floor" data="found"/>
        <contact body1="crate" {everything} reduce="mindist" num="2"/>
        <contact subtree2="ball" {everything} reduce="maxforce"/>
        <contact body1="brick" {everything} reduce="netforce"/>
    </sensor></mujoco>"""
