"""Seed lists and TOML options, as people save them."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jvec._cli import _commands, main
from jvec._cli.files import read_seeds, read_toml
from jvec._cli.options import parse_list, read_options, with_flags
from jvec._cli.parsing import parse


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return tmp_path / "file"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "7\n120\n3000",
        "\ufeff7\r\n120\r\n\r\n3000\r\n\r\n",
        "7\r120\r3000\r",
        "7, 120, 3000,\n",
        "7;120;3000",
        "sep=;\nseed;run\n7;a\n120;b\n3000;c",
        "name,seed\nrun #1,7\n#2,120\n3 # hard,3000",
        "#,seed\n1,7\n2,120\n3,3000",
        'seed,note\n7,"two\nlines"\n,\n120,\n3000,',
        "split\tSeed\nall\t7\nall\t120\nall\t3000",
        " 7  120 3000 ",
        "7\t120\t3000",
        "[\n  7,\n  120,\n  3000\n]",
        "[7, 120,\n 3000]",
        '"Seed"\n"7"\n"120"\n"3000"\n',
        "Held-out seeds\n\nseed,\n7,\n120,\n,\n3000,\n",
        "# chosen in 2024\n7  # easy\n120\n3000",
        "seed\n7.0\n120.0\n3000.0",
        ",seed\n0,7\n1,120\n2,3000",
        'note;seed;score\n"a;b";7;1,5\n;120;2\nc;3000;3',
    ],
)
def test_seeds_read_the_same(write, text):
    assert read_seeds(write(text)) == [7, 120, 3000]


@given(
    st.lists(st.integers(-(2**31), 2**32 - 1), min_size=1, unique=True),
    st.sampled_from(["\n", "\r\n", "\n\n", ", ", ",\n", " ", "\t"]),
    st.sampled_from(["", "\ufeff", "seed\n", "\ufeffseeds\r\n"]),
)
def test_any_seeds_come_back(write, seeds, separator, start):
    assert read_seeds(write(start + separator.join(map(str, seeds)))) == seeds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no seeds"),
        ("seed\n", "has no seeds"),
        ("1\ntwo\n3", "line 2: 'two' is not a seed"),
        ("1\n2.5", "line 2: '2.5' is not a seed"),
        ("1.000\n2", "'1.000' is not a seed"),
        ("1,000", "line 1: 1,000 may be one number or several"),
        ("1,234", "line 1: 1,234 may be one number or several"),
        ("O7\n120\n3000", "line 1: 'O7' is not a seed"),
        ("x7\n120", "line 1: 'x7' is not a seed"),
        ("7\nseed\n120", "line 1: '7' stands above the heading"),
        ("0-99", "'0-99' is not a seed"),
        ("\N{MINUS SIGN}1\n2", "line 1: .* is not a seed"),
        ("5\n1,234", "line 2: '1,234' is not a seed"),
        (",0\n0,11\n1,12", "line 2: '0,11' is not a seed"),
        ("run,score,time\n1,2,3", "head their column 'seed'"),
        ("seed,score\n1,234,5", "line 2: its cells do not match"),
        ("seed\nn/a\n1", "line 2: 'n/a' is not a seed"),
        ("seed\n#REF!\n1", "'#REF!' is not a seed"),
        ("seed low high\n1 2 3\n4 5 6", "line 1: 'seed low high' is not a seed"),
        ("name,seed\na,1\nb,2\nTotal,3", "line 4: this may be a row of totals"),
        ("name,seed\na,1\nb,3\nAll,2", "line 4: this may be a row of totals"),
        ("name,seed\na,1\nb,2\n,3", "line 4: this may be a row of totals"),
        ("name;seed\na;7\nb;120\nGesamt;127", "line 4: this may be a row of totals"),
        ("name,seed\na,1\nb,\nc,3", "line 3: '' is not a seed"),
        ("seed,seed\n1,2", "exactly one column"),
        ('seed,name\n1,"a\n2,b', "line 3: unexpected end of data"),
        ("1,2,3\n4,5,6", "line 1: '1,2,3' is not a seed"),
        ("run;score\n1;2;3\n4;5", "line 1: 'run;score' is not a seed"),
        ("1\n4294967296", "line 2: seed 4294967296 is outside"),
    ],
)
def test_doubtful_seeds_are_refused(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_seeds(write(text))


def test_seeds_that_count_up_are_no_totals(write):
    assert read_seeds(write("name,seed\na,1\nb,2\nc,3")) == [1, 2, 3]


def test_a_repeated_seed_gets_a_warning(write):
    with pytest.warns(UserWarning, match="repeats the seed 4"):
        assert read_seeds(write("4 5 4")) == [4, 5, 4]
    with pytest.warns(UserWarning, match="repeats the seed -1 as 4294967295"):
        read_seeds(write("-1\n4294967295"))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named(write, encoding):
    for read in (read_seeds, read_toml):
        with pytest.raises(ValueError, match="is not UTF-8"):
            read(write("# é\n", encoding))


def test_toml_from_windows(write):
    assert read_toml(write("\ufeff\r\nseed = 1\r\n\r\n")) == {"seed": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1\nalgorithm = ppo", "not valid TOML: .*line 2.* in 'algorithm = ppo'"),
        ("algorithm = \u201cppo\u201d", "left double quotation mark"),
        ("learning_rat = 1", "no option 'learning_rat'. Did you mean 'learning_rate'"),
        ("[ppo]\nclip = 0.1", r"The only tables are \[env_options\]"),
        ("[env]\nmasscart = 2", r"has a table \[env\]"),
        ("num_envs = 4\nnum-envs = 8", "gives num_envs twice"),
        ("[env_options]\nmax_steps = 4\nmax-steps = 8", "gives max_steps twice"),
        ('[env_options]\ngravity = "9.5"', "gravity must be"),
        ("out = 3", "out must be a string"),
        ('anneal = "no"', "anneal must be True or False"),
        ("[env_options]\nseed = 1", "CartPole has no parameter 'seed'"),
    ],
)
def test_mistaken_options(write, text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        main(["train", "CartPole-v1", "--config", str(write(text))])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --hidden 1,024", "--hidden: 1,024 may be one number or several"),
        ("train --hidden 64 1,536", "1,536 may be one number"),
        ("train --hidden 1 024", "1 024 may be one number"),
        ("train --total-frames 100.000", "total_frames must be an integer"),
        ("train --env-options max-steps=1 --env-options max_steps=2", "gives max_steps twice"),
        ("sweep --seeds 20,000", "--seeds: 20,000 may be one number"),
        ("sweep --seeds 1,500", "1,500 may be one number"),
        ("sweep --grid total_frames=100,000,200,000", "100,000 may be one number"),
        ("sweep --grid num_envs=16,384", "--grid num_envs: 16,384 may be one number"),
        ("sweep --grid hidden=[8],[1,024]", "1,024 may be one number"),
        ("sweep --grid learning-rate=1 learning_rate=2", "gives learning_rate twice"),
    ],
)
def test_doubtful_flags_are_refused(command, words, message):
    name, flags = words.split(" ", 1)
    with pytest.raises(SystemExit, match=message):
        command(f"{name} CartPole-v1 --out out {flags}")
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("grid", "name"),
    [
        ("learning-rate = [1]\nlearning_rate = [2]", "learning_rate"),
        ("env.max_steps = [1]\nenv_options.max-steps = [2]", "env.max_steps"),
        ("env.gravity = [1]\n'env.gravity' = [2]", "env.gravity"),
    ],
)
def test_an_axis_that_is_spelt_twice_is_refused(command, write, grid, name):
    with pytest.raises(SystemExit, match=f"gives {name} twice"):
        command("sweep CartPole-v1 --out out --config", write(f"[grid]\n{grid}"))


def test_plain_lists_are_read():
    assert with_flags({}, {"hidden": ("64,128",)}, {"env_options": (("a=1",), ("b=2",))}) == {
        "hidden": (64, 128),
        "env_options": {"a": 1, "b": 2},
    }
    assert parse_list("0,100", "") == (0, 100)
    assert parse_list("8, 256", "") == (8, 256)
    assert parse_list("0.5,0.05,[256,256]", "") == (0.5, 0.05, (256, 256))


def test_a_tilde_in_a_path_is_the_home_folder(write, monkeypatch):
    monkeypatch.setenv("HOME", home := str(write("").parent))
    assert read_options(write('out = "~/runs"'), ["out"]) == {"out": f"{home}/runs"}

    def bound(words):
        call = parse(_commands(), words.split())
        return repr((call.args, call.keywords))

    for words in (
        "train --out=~/a --config=~/b",
        "eval ~/a ~/b --seeds=~/c --against=~/d --versus=~/e",
        "render ~/a --out=~/b",
    ):
        assert bound(words) == bound(words.replace("~", home))
    assert "'~/a'" in bound("plot run --title=~/a")
