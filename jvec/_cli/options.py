"""The options of `jvec train`, from flags and from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from jvec._cli.files import read_toml
from jvec._core.arguments import suggest

_TEXTS = ("env", "out", "algorithm")
_WORDS = {"true": True, "false": False, "none": None}


def gather(
    file: Path | None, flags: dict[str, Any], env_options: tuple[str, ...]
) -> dict[str, Any]:
    """Every option that was given, with `"env_options"` as a dict. Flags override the file."""
    options = {} if file is None else _read(file, [*flags, "env_options"])
    for name, text in flags.items():
        if isinstance(text, tuple):  # 64 64, 64,64 or "[64, 64]"
            words = " ".join(text).strip("[]()").replace(",", " ").split()
            options[name] = tuple(map(_parse, words))
        elif text is not None:
            options[name] = text if name in _TEXTS else _whole(_parse(text))
    parameters = options.setdefault("env_options", {})
    for pair in env_options:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"--env-options takes NAME=VALUE, such as max_steps=200; got {pair!r}")
        parameters[name] = _parse(text)
    return options


def _read(file: Path, known: list[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, value in read_toml(file).items():
        name = key.replace("-", "_")
        if isinstance(value, dict) and name != "env_options":
            raise ValueError(f"{file} has a table [{key}]. The only table is [env_options]")
        if name not in known:
            raise ValueError(f"{file}: there is no option {key!r}. {suggest(name, known)}")
        if name in options:
            raise ValueError(f"{file} gives {name} twice")
        kind, wanted = (dict, "a table") if name == "env_options" else (str, "a string")
        if name in (*_TEXTS, "env_options") and not isinstance(value, kind):
            raise ValueError(f"{file}: {key} must be {wanted}, got {value!r:.80}")
        options[name] = value if name in _TEXTS else _whole(_from_toml(value))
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


def _whole(value: Any) -> Any:
    """Frames are often written as 1e6, and the options that are floats take integers too."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value
