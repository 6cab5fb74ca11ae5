"""The options of `jvec train`, from flags and from a TOML file."""

import ast
import dataclasses
import inspect
import itertools
import tomllib
from pathlib import Path
from typing import Annotated, Any

import tyro

from jvec import learn
from jvec._cli.files import read_toml
from jvec._core.arguments import suggest

_TEXTS = ("env", "out", "algorithm")
_WORDS = {"true": True, "false": False, "none": None}


def _declare_learner_flags() -> Any:
    """A flag for each field of a learner. They take text, so that "not given" differs from None."""
    flags: dict[str, Any] = {}
    for cls in (learn.Learner, learn.PPO, learn.PQN):
        notes, scope = _field_notes(cls), "" if cls is learn.Learner else f"{cls.__name__} only."
        for field in dataclasses.fields(cls):
            if field.name in flags or field.name == "env":
                continue
            kind = type(field.default)
            metavar = {tuple: "INT [INT ...]", bool: "{true,false}", int: "INT", float: "FLOAT"}
            flag = tyro.conf.arg(
                metavar=metavar.get(kind, "NAME"),
                help=f"{notes.get(field.name, '')} {scope}".strip(),
                help_behavior_hint="",
            )
            text: Any = tuple[str, ...] if kind is tuple else str
            flags[field.name] = Annotated[text | None, tyro.conf.DisallowNone, flag]
    fields = [(name, kind, dataclasses.field(default=None)) for name, kind in flags.items()]
    about = "The learner's options. By default, those that were tuned for the environment."
    return dataclasses.make_dataclass(
        "LearnerFlags", fields, namespace={"__doc__": about}, frozen=True
    )


def _field_notes(cls: type) -> dict[str, str]:
    """The string under each field, which Python does not keep."""
    body: Any = ast.parse(inspect.getsource(cls)).body[0]
    return {
        field.target.id: ast.literal_eval(note.value)
        for field, note in itertools.pairwise(body.body)
        if isinstance(field, ast.AnnAssign) and isinstance(note, ast.Expr)
        if isinstance(field.target, ast.Name)
    }


LearnerFlags = _declare_learner_flags()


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
