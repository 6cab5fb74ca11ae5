"""The options of `jvec train` and `jvec sweep`, from flags and from a TOML file."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

import tyro

from jvec._cli.files import read_toml
from jvec._core.arguments import suggest

_TEXTS = ("env", "out", "algorithm")
_WORDS = {"true": True, "false": False, "none": None}


# These take text, and are None unless given.
Name = Annotated[str | None, tyro.conf.DisallowNone]
FileName = Annotated[Name, tyro.conf.arg(metavar="PATH")]
Count = Annotated[Name, tyro.conf.arg(metavar="INT")]
Pairs = Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE ...")]


def gather(
    file: Path | None,
    flags: dict[str, Any],
    env_options: Pairs,
    tables: tuple[str, ...] = ("env_options",),
) -> dict[str, Any]:
    """Every option that was given, with `"env_options"` as a dict. Flags override the file."""
    options = {} if file is None else _read(file, [*flags, *tables], tables)
    for name, text in flags.items():
        if isinstance(text, tuple):  # 64 64, 64,64 or "[64, 64]"
            words = " ".join(text).strip("[]()").replace(",", " ").split()
            options[name] = tuple(map(_parse, words))
        elif text is not None:
            options[name] = text if name in _TEXTS else whole(_parse(str(text)))
    return options | {"env_options": options.get("env_options", {}) | parse_pairs(env_options)}


def parse_pairs(pairs: Pairs) -> dict[str, Any]:
    for pair in pairs:
        if "=" not in pair:
            raise ValueError(f"--env-options takes NAME=VALUE, such as max_steps=200; got {pair!r}")
    return {name: _parse(text) for name, _, text in (pair.partition("=") for pair in pairs)}


def parse_list(text: str) -> tuple[Any, ...]:
    """Values between commas. Those in brackets are lists themselves, as in [64,64],[128]."""
    values = re.findall(r"\[[^\]]*\]|[^,\[\]\s][^,]*", text)
    return tuple(whole(_parse(value.strip())) for value in values)


def _read(file: Path, known: list[str], tables: tuple[str, ...]) -> dict[str, Any]:
    options, document = dict[str, Any](), read_toml(file)
    is_open = ":" in str(document.get("algorithm"))  # its options are checked once it is loaded
    for key, value in document.items():
        name = key.replace("-", "_")
        if isinstance(value, dict) and name not in tables:
            only = " and ".join(f"[{table}]" for table in tables)
            which = "tables are" if len(tables) > 1 else "table is"
            raise ValueError(f"{file} has a table [{key}]. The only {which} {only}")
        if name == "optimizer" and value == "none":  # as a run's own options.toml has it
            continue
        if name not in known and not is_open:
            raise ValueError(f"{file}: there is no option {key!r}. {suggest(name, known)}")
        if name in options:
            raise ValueError(f"{file} gives {name} twice")
        kind, wanted = (dict, "a table") if name in tables else (str, "a string")
        if name in (*_TEXTS, *tables) and not isinstance(value, kind):
            raise ValueError(f"{file}: {key} must be {wanted}, got {value!r:.80}")
        options[name] = value if name in _TEXTS else whole(_from_toml(value))
    return options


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
