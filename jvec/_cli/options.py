"""The options of `jvec train` and `jvec sweep`, from flags and from a TOML file."""

import itertools
import os
import re
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any

import tyro

from jvec._cli.files import check_commas, read_toml
from jvec.extend import suggest

TABLES = ("env_options", "eval_env_options", "curriculum_options")

_PATHS = ("out", "init_from", "data")
_TEXTS = ("env", "algorithm", *_PATHS)
_WORDS = {"true": True, "false": False, "none": None}


# These take text, and are None unless given.
Name = Annotated[str | None, tyro.conf.DisallowNone]
FileName = Annotated[Name, tyro.conf.arg(metavar="PATH")]
Count = Annotated[Name, tyro.conf.arg(metavar="INT")]
Pairs = Annotated[
    tuple[tuple[str, ...], ...],
    tyro.conf.UseAppendAction,
    tyro.conf.arg(metavar="NAME=VALUE ..."),
]
"""The words after each use of the flag."""


def read_options(file: Path, known: Collection[str]) -> dict[str, Any]:
    return check_options(file, read_toml(file), known, TABLES)


def with_flags(
    options: dict[str, Any], flags: dict[str, Any], tables: dict[str, Pairs]
) -> dict[str, Any]:
    """A file's options, overridden by the flags that were given. `"env_options"` is a dict."""
    options = dict(options)
    for name, text in flags.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(text, tuple):  # 64 64, 64,64 or "[64, 64]"
            check_commas(words := " ".join(text).strip("[]()"), flag)
            options[name] = tuple(map(_parse, words.replace(",", " ").split()))
        elif text is not None:
            options[name] = text if name in _TEXTS else parse_value(str(text))
    for name, pairs in tables.items():
        if pairs or name == "env_options":
            flag = f"--{name.replace('_', '-')}"
            options[name] = options.get(name, {}) | parse_pairs(pairs, flag)
    return options


def parse_pairs(pairs: Pairs, flag: str = "--env-options") -> dict[str, Any]:
    texts = split_pairs(pairs, flag, "NAME=VALUE, such as max_steps=200")
    return {name: _parse(text) for name, text in texts.items()}


def split_pairs(pairs: Pairs, flag: str, form: str) -> dict[str, str]:
    for pair in (words := list(itertools.chain(*pairs))):
        if "=" not in pair:
            raise ValueError(f"{flag} takes {form}; got {pair!r}")
    return by_name(flag, (pair.partition("=")[::2] for pair in words))


def by_name(where: object, items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A name may have dashes for its underscores, and is given only once."""
    found = {}
    for key, value in items:
        if (name := key.replace("-", "_")) in found:
            raise ValueError(f"{where} gives {name} twice")
        found[name] = value
    return found


def parse_value(text: str) -> Any:
    """1.000 stays a float, which a count refuses, as it may mean a thousand."""
    value = _parse(text)
    return value if re.fullmatch(r"[1-9][0-9]{0,2}\.000", text) else whole(value)


def parse_list(text: str, flag: str) -> tuple[Any, ...]:
    """Values between commas. Those in brackets are lists themselves, as in [64,64],[128]."""
    for numbers in re.split(r"[\[\]]", text):
        check_commas(numbers, flag)
    values = re.findall(r"\[[^\]]*\]|[^,\[\]\s][^,]*", text)
    return tuple(parse_value(value.strip()) for value in values)


def check_options(
    file: Path, document: dict[str, Any], known: Collection[str] | None, tables: tuple[str, ...]
) -> dict[str, Any]:
    """The options in a table of `file`. Any name will do if none are `known`."""
    options = {}
    if ":" in str(document.get("algorithm")):  # its options are checked once it is loaded
        known = None
    for name, value in by_name(file, document.items()).items():
        if isinstance(value, dict) and name not in tables:
            only = ", ".join(f"[{table}]" for table in tables)
            raise ValueError(f"{file} has a table [{name}]. The only tables are {only}")
        if name == "model" and value == "none":  # as in a run's options.toml
            continue
        if known is not None and name not in (names := [*known, *tables]):
            raise ValueError(f"{file}: there is no option {name!r}. {suggest(name, names)}")
        kind, wanted = (dict, "a table") if name in tables else (str, "a string")
        if name in (*_TEXTS, *tables) and not isinstance(value, kind):
            raise ValueError(f"{file}: {name} must be {wanted}, got {value!r:.80}")
        if name in tables:
            value = by_name(f"[{name}] in {file}", value.items())
        options[name] = value if name in _TEXTS else whole(_from_toml(value))
    return options | {name: os.path.expanduser(options[name]) for name in _PATHS if name in options}


def _parse(text: str) -> Any:
    """A value as TOML writes it, or else the text itself."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return float(text) if not text.lstrip("+-").replace("_", "").isdigit() else int(text)
    except ValueError:
        pass
    try:
        return _from_toml(tomllib.loads(f"value = {text}")["value"])
    except tomllib.TOMLDecodeError:
        return text


def _from_toml(value: Any) -> Any:
    """TOML has no null, and static options must hash."""
    if isinstance(value, dict):
        return {key: _from_toml(item) for key, item in value.items()}
    if isinstance(value, list):
        return tuple(map(_from_toml, value))
    return None if isinstance(value, str) and value.lower() == "none" else value


def whole(value: Any) -> Any:
    """Frames are often written as 1e6, and the options that are floats take integers too."""
    if isinstance(value, tuple):
        return tuple(map(whole, value))
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value
