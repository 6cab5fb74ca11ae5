"""Whatever jvec saves takes an old file's place whole, and is as private as that file was."""

import os
import stat

import numpy as np
import pytest
from matplotlib.figure import Figure

import jvec
from jvec import _files, learn, physics
from jvec._cli.outputs import save_picture
from jvec.learn import datasets

from helpers import Walk, constant


def save_video(path):
    env = jvec.make("CartPole-v1")
    jvec.save_gif(env, constant(0), jvec.reset(env, 0), path, length=2)


def save_dataset(path):
    datasets.save(datasets.collect(Walk(), jvec.random_policy(Walk()), [0]), path, overwrite=True)


def save_policy(path):
    learner = learn.PPO(env=Walk(), num_envs=2, rollout_length=2, hidden=(4,), backend="xla")
    learn.export(learner, learner.init(0), path)


SAVERS = {
    "a.gif": save_video,
    "a.pdf": lambda path: save_picture(Figure(), path),
    "a.json": lambda path: physics.save(jvec.make("InvertedPendulum-v5").model, path),
    "a.npz": save_dataset,
    "a.jaxexport": save_policy,
}


@pytest.mark.parametrize("name", SAVERS)
def test_an_old_file_outlasts_a_full_disk_and_hands_on_its_permissions(name, tmp_path, monkeypatch):
    def fill_up(descriptor):
        raise OSError("No space left on device")

    (path := tmp_path / name).write_text("precious")
    path.chmod(0o600)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):  # noqa: PT012
        patch.setattr(os, "fsync", fill_up)
        SAVERS[name](path)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["precious"]

    SAVERS[name](path)
    assert [(x.name, stat.S_IMODE(x.stat().st_mode)) for x in tmp_path.iterdir()] == [(name, 0o600)]
    assert len(path.read_bytes()) > 100


@pytest.mark.parametrize("name", ["a.gif", "a.pdf", "a.json"])
def test_a_picture_or_a_model_is_written_through_a_link(name, tmp_path):
    (link := tmp_path / name).symlink_to(target := tmp_path / "elsewhere")
    SAVERS[name](link)
    assert link.is_symlink()
    assert len(target.read_bytes()) > 100


def test_a_model_is_not_saved_into_a_missing_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        SAVERS["a.json"](tmp_path / "typo" / "a.json")
    assert not any(tmp_path.iterdir())


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        _files.write_text(path, "through")
        assert (reader.read(), path.is_fifo()) == (b"through", True)


def test_a_private_folder_stays_private_when_it_becomes_a_checkpoint(tmp_path):
    (folder := tmp_path / "checkpoint").mkdir(0o700)
    learn.save(folder, {"weights": np.zeros(2)})
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
