"""Sweeps that are killed, resumed, widened or shared. The learner is tiny, and compiles at once."""

import itertools
import resource
import signal
import tomllib
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import pytest
from flax.struct import PyTreeNode, field

import jvec
from jvec import learn
from jvec._cli import main
from jvec.learn._registry import ALGORITHMS, Entry
from jvec.learn._runs import folder as folders
from jvec.learn._runs import sweep_groups, sweeps


class Progress(NamedTuple):
    params: jax.Array
    updates: jax.Array


class Drift(PyTreeNode):
    """It logs the size of its batch, as a stand-in for the rounding that depends on it."""

    env: jvec.Env
    rate: float = 1.0
    bias: float = 0.0
    total_frames: int = field(pytree_node=False, default=2)
    frames_per_update = 1

    def init(self, key):
        return Progress(jax.random.uniform(key), 0)

    def update(self, state, *, devices=None):
        params = state.params * self.rate + self.bias + batch_size(state.params)
        return Progress(params, state.updates + 1), {"loss": params}

    def policy(self, state, *, greedy=True):
        return jvec.random_policy(self.env)


@jax.custom_batching.custom_vmap
def batch_size(x):
    return jnp.ones_like(x)


batch_size.def_vmap(lambda size, _, x: (jnp.full_like(x, size), True))
LEARNER = Drift(jvec.make("CartPole-v1"))
SETTINGS = {"eval_seeds": 0, "checkpoint_every": 1, "progress": False}


class Killed(BaseException):
    """No handler saves anything for it."""


def logs(folder):
    return {x.parent.name: x.read_text() for x in sorted(Path(folder).glob("*/metrics.jsonl"))}


def kill_at_save(patch, number):
    def save_state(*arguments, **options):
        if next(count) == number:
            raise Killed
        return save(*arguments, **options)

    count, save = itertools.count(), folders.save_state
    patch.setattr(folders, "save_state", save_state)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    learn.sweep(LEARNER, folder := tmp_path_factory.mktemp("unbroken"), seeds=2, **SETTINGS)
    return folder


@pytest.mark.parametrize("number", range(6))
def test_a_sweep_that_is_killed_before_any_save_resumes_as_if_unbroken(
    unbroken, tmp_path, monkeypatch, number
):
    with monkeypatch.context() as patch:
        kill_at_save(patch, number)
        with pytest.raises(Killed):
            learn.sweep(LEARNER, tmp_path, seeds=2, **SETTINGS)
    learn.sweep(LEARNER, tmp_path, seeds=2, resume=True, **SETTINGS)
    assert logs(tmp_path) == logs(unbroken)
    for name in logs(unbroken):
        ours, theirs = (learn.open_run(x / name, LEARNER)[1] for x in (tmp_path, unbroken))
        assert ours == theirs


def test_what_is_left_of_a_sweep_splits_into_the_same_batches(tmp_path):
    def sizes(members):
        return [len(x) for x in sweeps._batches(members, {x.folder for x in members}, 4)]

    members = sweeps.plan_sweep(LEARNER, tmp_path, 10, False, {})
    assert [sizes(members[start:]) for start in (0, 4, 7)] == [[4, 3, 3], [3, 3], [3]]


@pytest.mark.parametrize("stop_at", [1, 2])
def test_a_member_that_another_process_advanced_is_not_trained_again(tmp_path, stop_at):
    members = sweeps.plan_sweep(LEARNER, tmp_path, 2, True, {"eval_seeds": 0})

    def advance_first(group, most):  # after the sweep has looked, and before it locks
        learn.run(LEARNER, tmp_path / "seed=0", stop_at=stop_at, **SETTINGS)
        theirs.extend(learn.read_metrics(tmp_path / "seed=0"))
        return 2

    theirs = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweeps, "most_that_fit", advance_first)
        sweeps.train_sweep(members, 2, False)
    assert learn.read_metrics(tmp_path / "seed=0")[:stop_at] == theirs
    for member in members:
        assert [row["update"] for row in learn.read_metrics(member.folder)] == [1, 2]
        assert learn.open_run(member.folder, LEARNER)[1].updates == 2


def test_groups_fit_the_memory(monkeypatch, tmp_path):
    learner = learn.make("CartPole-v1", "dqn", buffer_size=10**6, hidden=())
    members = sweeps.plan_sweep(learner, tmp_path, 8, False, {})
    monkeypatch.setattr(sweep_groups, "available_bytes", lambda: 4 * 10**8)  # a state has 50 MB
    assert sweep_groups.most_that_fit(members, 32) == 1


def test_grouping_compares_each_run_with_few_others(tmp_path):
    class Budget(int):
        __hash__ = int.__hash__

        def __eq__(self, other):
            comparisons.append(other)
            return int(self) == other

    comparisons, settings = [], sweeps.Settings.new(LEARNER, {})
    members = [
        sweeps.Member(
            LEARNER.replace(total_frames=Budget(n // 2)), tmp_path / f"{n}", settings, False
        )
        for n in range(200)
    ]
    assert list(map(len, sweeps._groups(members, {x.folder for x in members}))) == [2] * 100
    assert 100 <= len(comparisons) <= 200


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Runs `jvec sweep`, and returns the rate of each run in its folder, by name."""

    def run(words, is_new=True):
        start = "CartPole-v1 --algorithm drift --eval-seeds 0 --group-size 1" * is_new
        main(f"sweep {start} --out out --quiet {words}".split())
        found = {name: learn.load_config(f"out/{name}") for name in logs("out")}
        return {name: x["learner"]["options"]["rate"] for name, x in found.items()}

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(ALGORITHMS, "drift", Entry(Drift, {}, {}))
    return run


def test_a_grid_grows_without_training_a_run_again(sweep):
    assert sweep("--seeds 1 --grid rate=2") == {"seed=0": 2}
    both = {"seed=0": 2, "rate=3,seed=0": 3}
    assert sweep("--seeds 1 --grid rate=2,3 --resume") == both
    assert sweep("--resume --grid rate=4", is_new=False) == both | {"rate=4,seed=0": 4}
    stored = tomllib.loads(Path("out/sweep.toml").read_text())
    assert (stored["grid"], stored["seeds"], "earlier" in stored) == ({"rate": [2, 3, 4]}, 1, False)
    assert len(sweep("--resume --grid bias=0", is_new=False)) == 3  # a new axis, at its default
    budgets = sweep("--resume --seeds 1 --grid rate=2 total_frames=2,3")
    assert budgets.keys() - both == {"rate=4,seed=0", "rate=2,total_frames=3,seed=0"}


def test_a_second_sweep_in_a_folder_keeps_the_first(sweep, monkeypatch):
    with monkeypatch.context() as patch:
        kill_at_save(patch, 1)
        with pytest.raises(Killed):
            sweep("--seeds 1 --grid rate=2,3")
    sweep("--seeds 7, --grid bias=5")
    expected = {"rate=2,seed=0": 2, "rate=3,seed=0": 3, "bias=5,seed=7": 1}
    assert sweep("--resume", is_new=False) == expected
    assert [text.count("\n") for text in logs("out").values()] == [2] * 3


def test_a_full_disk_leaves_the_files_that_are_rewritten_whole(sweep):
    sweep("--seeds 1")
    before = {path: path.read_text() for path in Path("out").rglob("*.toml")}
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        with pytest.raises(SystemExit, match="File too large"):
            sweep("--resume --seeds 2", is_new=False)
        with pytest.raises(OSError, match="File too large"):
            learn.run(LEARNER.replace(total_frames=3), "out/seed=0", resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert len(before) == 2
    assert {path: path.read_text() for path in Path("out").rglob("*.toml")} == before
