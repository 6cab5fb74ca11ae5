"""Seed lists and TOML options, as people save them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jvec._cli import main
from jvec._cli.files import read_seeds, read_toml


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
        "sep=;\n7;120;3000",
        "Test seeds\n7,120,3000",
        " 7  120 3000 ",
        "7\t120\t3000",
        "[\n  7,\n  120,\n  3000\n]",
        "seeds = [7, 120,\n 3000]",
        '"Seed"\n"7"\n"120"\n"3000"\n',
        "Held-out seeds\n\nseed,\n7,\n120,\n,\n3000,\n",
        "# chosen in 2024\n7  # easy\n120\n3000",
        "seed\n7.0\n120.0\n3000.0",
        ",seed\n0,7\n1,120\n2,3000",
        'note;seed;score\n"a;b";7;1,5\n;120;2\nc;3000',
    ],
)
def test_seeds_read_the_same(write, text):
    assert read_seeds(write(text)) == [7, 120, 3000]


@given(
    st.lists(st.integers(-(2**31), 2**32 - 1), min_size=1, unique=True),
    st.sampled_from(["\n", "\r\n", "\n\n", ",", ", ", ",\n", " ", "\t"]),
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
        ("1,000", "'000' is not a seed"),
        ("0-99", "'0-99' is not a seed"),
        ("\N{MINUS SIGN}1\n2", "line 1: .* is not a seed"),
        ("5\n1,234", "line 2: '1,234' may be several seeds"),
        (",0\n0,11\n1,12", "may be several seeds"),
        ("run,score,time\n1,2,3", "head their column 'seed'"),
        ("seed,score\n1,234,5", "line 2: its cells do not match"),
        ("seed\nn/a\n1", "line 2: 'n/a' is not a seed"),
        ("seed\n#REF!\n1", "'#REF!' is not a seed"),
        ("seed low high\n1 2 3\n4 5 6", "may be several seeds"),
        ("name,seed\na,1\nb,2\nTotal,3", "line 4: this looks like a row of totals"),
        ("1,2,3\n4,5,6", "line 1: '1,2,3' may be several seeds"),
        ("10 2000 3000\n11 2500 3500", "line 1: .* may be several seeds"),
        ("run;score\n1;2;3\n4;5", "line 2: .* may be several seeds"),
        ("1\n4294967296", "line 2: seed 4294967296 is outside"),
    ],
)
def test_doubtful_seeds_are_refused(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_seeds(write(text))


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
        ("[ppo]\nclip = 0.1", r"The only table is \[env_options\]"),
        ("[env]\nmasscart = 2", r"has a table \[env\]"),
        ("num_envs = 4\nnum-envs = 8", "gives num_envs twice"),
        ("out = 3", "out must be a string"),
        ('anneal = "no"', "anneal must be True or False"),
        ("[env_options]\nseed = 1", "CartPole has no parameter 'seed'"),
    ],
)
def test_mistaken_options(write, text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        main(["train", "CartPole-v1", "--config", str(write(text))])
