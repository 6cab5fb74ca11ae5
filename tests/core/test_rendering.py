import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageSequence

import jvec
from jvec._core.support import limits

from helpers import Counter, constant


class Shade(Counter):
    """Its picture is one grey, which tells the count."""

    def render(self, world):
        return np.full((6, 10, 3), 40 * world, np.uint8)


def test_one_world_is_its_own_picture():
    state = jvec.reset(Shade(), 0).replace(world=jnp.int32(2))
    np.testing.assert_array_equal(jvec.render(Shade(), state), Shade().render(2), strict=True)


@pytest.mark.parametrize("batch_shape", [(6,), (2, 3)])
def test_a_batch_is_tiled_row_by_row(batch_shape):
    state = jvec.reset(Shade(), 0, batch_shape).replace(world=jnp.arange(6).reshape(batch_shape))
    assert (jvec.render(Shade(), state)[::10, ::14, 0] // 40).tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_gif_shows_both_ends_of_each_episode(tmp_path):
    env = jvec.wrappers.FrameStack(Shade(2), 2)
    jvec.save_gif(env, constant(0), jvec.reset(env, 0), tmp_path / "a.gif", length=5, fps=10)
    with Image.open(tmp_path / "a.gif") as gif:
        shades = [frame.convert("RGB").getpixel((0, 0))[0] for frame in ImageSequence.Iterator(gif)]
        assert gif.info["duration"] == 100
    assert shades == [0, 40, 80, 0, 40]


class Floats(Counter):
    def render(self, world):
        return np.zeros((4, 4, 3))


@pytest.mark.parametrize(
    ("env", "worlds", "name", "options", "message"),
    [
        (Counter(), 1, "a.gif", {}, "does not define render"),
        (Floats(), 1, "a.gif", {}, r"should return uint8\[height, width, 3\], got float64"),
        (Shade(), 1000, "a.gif", {}, "too many to tile"),
        (Shade(), 1, "a.mp4", {}, "must end in .gif"),
        (Shade(), 1, "missing/a.gif", {}, "there is no folder"),
        (Shade(), 1, "a.gif", {"fps": 0}, "fps must be"),
        (Shade(), 1, "a.gif", {"length": 0}, "length must be at least 1"),
    ],
)
def test_a_mistake_leaves_an_existing_file_alone(tmp_path, env, worlds, name, options, message):
    (tmp_path / "a.gif").write_text("precious")
    with pytest.raises((ValueError, TypeError, OSError, NotImplementedError), match=message):
        jvec.save_gif(env, constant(0), jvec.reset(env, 0, worlds), tmp_path / name, **options)
    assert (tmp_path / "a.gif").read_text() == "precious"


def test_a_full_disk_leaves_an_existing_file_alone(tmp_path, monkeypatch):
    def fill_up(path, data):
        path.write_text("half")
        raise OSError("No space left on device")

    (path := tmp_path / "a.gif").write_text("precious")
    monkeypatch.setattr(type(path), "write_bytes", fill_up)
    with pytest.raises(OSError, match="No space"):
        jvec.save_gif(Shade(), constant(0), jvec.reset(Shade(), 0), path, length=2)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.gif", {"length": 10**6, "size": 256}, "1,000,000 frames of 256 x 154 pixels needs 39"),
        ("a.mp4", {"length": 10**8, "size": 256}, "100,000,000 frames"),
        ("a.png", {"length": 2 * 10**9}, "needs 8 GB"),  # for the worlds
    ],
)
def test_a_film_that_cannot_fit_is_refused_before_it_is_played(
    name, options, message, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "available_bytes", lambda devices: 10**9)
    with pytest.raises(MemoryError, match=message):
        jvec.save_video(Shade(), None, jvec.reset(Shade(), 0), tmp_path / name, **options)
