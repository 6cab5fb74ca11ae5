import json

import pytest
from PIL import Image

from jvec._cli import main


def test_list_as_text(capsys):
    main(["list", "CartPole-v1"])
    output = capsys.readouterr().out
    assert all(fact in output for fact in ("Balance a pole", "Discrete(2)", "500", "gravity=9.8"))


def test_list_as_json(capsys):
    main(["list", "MPE/simple_spread_v4", "--json"])
    (entry,) = json.loads(capsys.readouterr().out)
    assert (entry["agents"], entry["max_steps"], entry["static_options"]["N"]) == (3, 25, 3)
    assert entry["action_space"] == "Discrete(5, shape=(3,))"


def test_render(tmp_path):
    main(
        [
            "render",
            "Pendulum-v1",
            "--out",
            str(tmp_path / "a.gif"),
            "--worlds",
            "4",
            "--length",
            "5",
        ]
    )
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.size) == (5, (516, 516))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["list", "Taxi-v3"], "Did you mean 'Taxi-v4'"),
        (
            ["render", "Pendulum-v1", "--out", "a.gif", "--worlds", "0"],
            "--worlds must be at least 1",
        ),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(arguments)
