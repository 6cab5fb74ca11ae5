"""Other libraries' environments by id, from Python and in the commands."""

import json
import subprocess
import sys

import pytest

import jvec
from jvec import learn
from jvec._cli import main
from jvec.learn import _own_code

TINY = "--total-frames 64 --num-envs 4 --rollout-length 8 --epochs 1 --minibatches 1 --hidden 4"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    def run(words):
        _own_code._SOURCES.clear()  # as in a new process
        capsys.readouterr()
        main(words.split())
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize(
    ("id", "options"),
    [
        ("brax/fast", "episode_length=4"),
        ("gymnax/Pendulum-v1", "max_torque=3 max_steps=4"),
        ("jaxmarl/HeuristicEnemySMAX", "scenario=3m max_steps=3"),
        ("jumanji/Knapsack-v1", "max_steps=4"),
        ("pgx/kuhn_poker", "max_steps=4"),
        ("xminigrid/MiniGrid-Empty-5x5", "max_steps=4"),
    ],
)
def test_a_run_trains_resumes_and_opens_with_no_import(command, id, options):
    assert id in command(f"list {id.partition('/')[0]}").split()
    assert command(f"list {id}").startswith(f"{id}: One of")
    command(f"train {id} --env-options {options} {TINY} --eval-seeds 2 --stop-at 32 --out run")
    command("train --resume --out run")
    assert json.loads(command("eval run --seeds 2 --json"))["frames"] == 64
    assert learn.open_run("run")[0].env.max_steps == 4
    assert id in command("report run")
    assert ("eval_info/won" in learn.read_metrics("run")[-1]) == ("SMAX" in id)


def test_what_libraries_print_stays_out_of_a_commands_output():
    ids = "jaxmarl/MPE_simple_v3", "craftax/Craftax-Classic-Symbolic-v1"
    program = f"import jvec; jvec.list_envs('jaxmarl'); [*map(jvec.make, {ids})]"
    assert subprocess.check_output([sys.executable, "-c", program], timeout=300) == b""


def test_options_go_to_the_constructor_or_to_the_parameters():
    env = jvec.make("gymnax/Catch-bsuite", rows=6, max_steps=3)
    assert (env.observation_space.shape, env.max_steps) == ((6, 5), 3)
    assert jvec.make("gymnax/Pendulum-v1", max_torque=3).action_space == jvec.Box(-3, 3, (1,))
    assert len(jvec.make("jaxmarl/HeuristicEnemySMAX", scenario="2s3z").agent_names) == 5
    assert learn.make("jaxmarl/HeuristicEnemySMAX", "pqn-vdn").optimizer == "muon"  # its preset


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train jumanji/Snake", "Did you mean 'jumanji/Snake-v1'"),
        ("train jumanj/Snake-v1", "Did you mean 'jumanji/Snake-v1'"),
        ("train jaxmarl/SMAX --env-options scenario=2s3", "Did you mean '2s3z'"),
        ("train jumanji/Snake-v1 --env-options rows=3", "rows"),
        ("train pgx/hex --env-options size=3", "size"),
    ],
)
def test_mistakes_are_named(command, words, message):
    with pytest.raises(SystemExit, match=message):
        command(f"{words} --out run")
