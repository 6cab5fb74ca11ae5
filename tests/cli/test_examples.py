"""The examples that change PPO train, resume and sweep from the command line."""

import json
import re
from pathlib import Path

import pytest

from jvec import learn

from manual_runner import ROOT

EXAMPLES = [
    ("exploration_bonus:Curious", "bonus", "novelty"),
    ("auxiliary_loss:PredictsReward", "reward-weight", "reward_error"),
    ("shared_trunk:SharedTrunk", "value-weight", "value_loss"),
]
TINY = "--total-frames 64 --num-envs 4 --rollout-length 4 --epochs 1 --minibatches 1 --hidden 4"


@pytest.mark.parametrize("algorithm", [example[0] for example in EXAMPLES])
def test_it_is_short_and_uses_no_private_name(algorithm):
    code = (ROOT / f"examples/{algorithm.partition(':')[0]}.py").read_text()
    assert len(code.splitlines()) <= 60
    assert not re.findall(r"\b_[a-z]\w*", code, re.I)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "flag", "metric"), EXAMPLES)
def test_it_trains_resumes_and_sweeps(command, algorithm, flag, metric):
    module = algorithm.partition(":")[0]
    Path(f"{module}.py").write_text((ROOT / f"examples/{module}.py").read_text())
    options = f"CartPole-v1 --algorithm {algorithm} {TINY} --eval-seeds 2 --backend xla"
    command(f"train {options} --{flag} 0.25 --out whole")
    command(f"train {options} --{flag} 0.25 --out halves --stop-at 32")
    command(f"train --resume --out halves --import {module}")
    rows = learn.read_metrics("whole")
    assert learn.read_metrics("halves") == rows
    assert json.loads(command(f"eval halves --import {module} --seeds 2 --json"))["frames"] == 64

    command(f"sweep {options} --grid {flag}=0.25,4 --seeds 1 --out swept")
    same, other = (learn.read_metrics(x.parent) for x in sorted(Path().glob("swept/**/metrics.*")))
    assert same[-1][metric] == pytest.approx(rows[-1][metric], rel=1e-3)
    assert other[-1]["loss"] != same[-1]["loss"]
