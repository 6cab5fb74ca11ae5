"""The user's own environments and algorithms in the commands."""

import json
import sys
import tomllib
from pathlib import Path

import av
import jax
import numpy as np
import pytest
from PIL import Image

import jvec
from jvec import learn
from jvec._core.support.loading import plugins

WALK = """
from os import system

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

import jvec


class Walk(jvec.Env):
    max_steps: int | None = 3
    wind: float = 0.0
    pay: float = 1.0
    action_space = property(lambda self: jvec.Discrete(2))

    def reset(self, key):
        return jnp.zeros(1, jnp.float32)

    def step(self, key, world, action):
        return (world + 1 + self.wind).astype(jnp.float32), self.pay, False

    def observe(self, world):
        return world

    def info(self, world):
        return {"success": world[0] > 2.5, "picture": jnp.zeros((2, 2))}

    def render(self, world):
        return np.full((10, 20, 3), 50 * world[0], np.uint8)


class Broken(Walk):
    def step(self, key, world, action):
        return world[0], 0.0, False


def windy(most=0.01):
    env = jvec.Randomize(Walk(), lambda key: {"wind": -most + 0 * jvec.random.uniform(key)})
    return jvec.wrappers.TransformReward(env, lambda reward: 2 * reward)


class Net(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return nn.Dense(3)(obs)


def learner(env, **options):
    return jvec.learn.PPO(env, network=Net(), **options)
"""
SMALL = (
    "--total-frames 32 --num-envs 4 --rollout-length 4 --epochs 1 --minibatches 1 --eval-seeds 2"
)


@pytest.fixture(autouse=True)
def _walk(command):
    Path("walk.py").write_text(WALK)


@pytest.mark.slow
def test_a_factorys_run_works_in_every_command_once_its_module_is_allowed(command):
    stopped = command(f"train walk:windy --algorithm walk:learner {SMALL} --out run --stop-at 16")
    assert stopped.endswith("jvec train --resume --out run --import walk\n")
    module = sys.modules.pop("walk")
    for words in ("eval run", "render run", "export run", "train --resume --out run"):
        with pytest.raises(SystemExit, match="add --import walk,"):
            command(words)
    command("report run")
    assert "walk" not in sys.modules
    sys.modules["walk"] = module

    command("train --resume --out run --import walk")
    row = learn.read_metrics("run")[-1]
    assert (row["eval_return"], row["info/success"], row["eval_info/success"]) == (6, 1, 1)
    assert not [name for name in row if "picture" in name]
    assert tomllib.loads(Path("run/options.toml").read_text())["env"] == "walk:windy"

    Path("pyproject.toml").write_text('[tool.jvec]\nimports = ["walk"]\n')
    assert "mean info at the end: success 1\n" in command("eval run --seeds 2")
    for change, mean, success in (("pay=5", 30, 1), ("most=0.5", 6, 0)):
        report = json.loads(command(f"eval run --seeds 2 --json --env-options {change}"))
        assert (report["mean"], report["info"]) == (mean, {"success": [success] * 2})
    with pytest.raises(SystemExit, match="Randomize redraws wind"):
        command("eval run --env-options wind=1")
    command("render run --out last.png --length 3 --size 40")
    with Image.open("last.png") as picture:
        assert (picture.size, picture.getpixel((0, 0))) == ((40, 20), (99, 99, 99))
    command("export run --out policy.jaxexport")
    exported = jax.export.deserialize(bytearray(Path("policy.jaxexport").read_bytes()))
    assert exported.call(obs=np.zeros((7, 1), "f"))["action"].shape == (7,)

    windy = module.windy
    module.windy = lambda: windy().replace(pay=3.0)
    module.windy.__module__ = "walk"
    with pytest.raises(SystemExit, match=r"walk:windy has changed.*pay is 1.0, not 3.0"):
        command("train --resume --out run")


@pytest.mark.parametrize("name", ["os:system", "walk:system"])
def test_a_stored_name_cannot_call_what_the_user_did_not_define(command, name):
    source = {"id": name, "options": {"dict": {"command": "touch called"}}}
    env = {"code": "Walk", "options": {}, "source": source}
    config = {"kind": "run", "learner": {"class": "PPO", "options": {"env": env}}}
    learn.save("run/checkpoints/000000000", 0, config=config)
    with pytest.raises(SystemExit, match="not part of jvec"):
        command("eval run --import walk")
    assert not Path("called").exists()


@pytest.mark.slow
def test_check_and_bench(command):
    assert command("check walk:Walk --steps 4").startswith("walk:Walk passes every check.\n")
    with pytest.raises(SystemExit, match=r"(?s)Broken failed the .* check.*To mend it"):
        command("check walk:Broken")
    sizes = "--batch-sizes 4 --length 4 --repeats 1 --json"
    (row,) = json.loads(command(f"bench walk:Walk --train --algorithm dqn {sizes}"))["results"]
    assert row["steps_per_second"] > 0


def test_plugins(command, monkeypatch):
    Path("walk-1.dist-info").mkdir()
    Path("walk-1.dist-info/METADATA").write_text("Name: walk\nVersion: 1\n")
    points = "[jvec.envs]\nWindy-v0 = walk:windy\n[jvec.algorithms]\nmine = walk:learner\n"
    Path("walk-1.dist-info/entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(Path.cwd())
    plugins.cache_clear()
    try:
        assert ("Windy-v0" in jvec.list_envs(), "walk" in sys.modules) == (True, False)
        learner = learn.make("Windy-v0", "mine", gamma=0.5)
        assert (type(learner.network).__name__, learner.gamma) == ("Net", 0.5)
        assert learner.env.unwrapped.max_steps == 3
    finally:
        plugins.cache_clear()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train wlak:Walk", "cannot import wlak"),
        ("train walk:Wakl", "has no class or function 'Wakl'. Did you mean 'Walk'"),
        ("train walk.py:Walk", "cannot import walk.py"),
        ("train a/b:Walk", 'should be "module:name"'),
        ("train walk:Net", "must be a jvec.Env"),
        ("train walk:Walk --algorithm walk:Net", "not a learn.Algorithm"),
        ("render walk:Walk --out a.avi", r"must end in \.gif, \.mp4 or \.png"),
        ("render walk:Walk --out a.png --size big", "--size takes a width"),
        ("render walk:Walk --out a.png --size 99999", "at most 8,192"),
        ("export nowhere --out policy.pt", r"must end in \.onnx or \.jaxexport"),
    ],
)
def test_mistakes_give_one_line_and_write_nothing(command, words, message):
    with pytest.raises(SystemExit, match=message) as caught:
        command(words)
    assert "\n" not in caught.value.code
    assert {path.name for path in Path().iterdir()} <= {"walk.py", "__pycache__"}


def test_mp4(command):
    command("render walk:Walk --out a.mp4 --length 4 --size 33x21 --fps 60")
    with av.open("a.mp4") as film:
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in film.decode()])
        assert (frames.shape, film.streams[0].average_rate) == ((4, 22, 34, 3), 60)
    np.testing.assert_allclose(frames.mean((1, 2, 3)), [0, 50, 100, 150], atol=3)


@pytest.mark.parametrize(
    "name",
    ["list", "train", "sweep", "eval", "report", "render", "plot", "export", "check", "bench"],
)
def test_help_is_in_plain_words(command, capsys, name):
    with pytest.raises(SystemExit):
        command(f"{name} --help")
    text = capsys.readouterr().out
    assert "--import MODULE" in text
    assert not [word for word in ("None", "{[", "STR", "default:") if word in text]
