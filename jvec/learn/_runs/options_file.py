"""`options.toml`: a run's options for people to read, and for `jvec train --config`."""

from pathlib import Path
from typing import Any

import tomli_w

from jvec import _files
from jvec.learn import curricula
from jvec.learn._runs.config import algorithm_name, class_of
from jvec.learn._runs.settings import OF_THE_EXPERIMENT

_NAMES = {cls.__name__: name for name, (cls, options) in curricula.NAMED.items() if not options}
_HEADING = "# Written by jvec, which may write it again.\n"


def write_toml(path: Path, options: dict[str, Any]) -> None:
    """Write `options` to `path` as TOML, unless a file that jvec did not write is already there."""
    if not path.exists() or is_written_by_jvec(path):
        _files.write_text(path, _HEADING + tomli_w.dumps(_plain(options)))


def is_written_by_jvec(path: Path) -> bool:
    """Whether the file starts with the heading that `write_toml` writes.

    An empty file counts too, as there is nothing in it to lose.
    """
    text = path.read_text("utf-8-sig", errors="replace")
    return not text or text.startswith(_HEADING)


def readable_options(config: dict[str, Any]) -> dict[str, Any]:
    """From a run's stored configuration."""
    learner = config["learner"]
    options, env = dict(learner["options"]), learner["options"]["env"]
    del options["env"]
    about: dict[str, Any] = {"env": env.get("id", class_of(env))}
    parameters = env.get("options", {})
    if "workers" in env:
        about |= {"host": True, "workers": env["workers"]}
        parameters = parameters["options"]
    elif "source" in env:
        about["env"], parameters = env["source"]["id"], env["source"]["options"]
    settings = {
        k: readable(x)
        for k, x in config["settings"].items()
        if x is not None or k not in OF_THE_EXPERIMENT
    }
    if isinstance(curriculum := options.get("curriculum"), dict) and (
        name := _NAMES.get(curriculum.get("class", ""))
    ):
        options |= {"curriculum": name, "curriculum_options": curriculum["options"]}
    about["algorithm"] = algorithm_name(learner) or class_of(learner)
    return about | settings | readable(options) | {"env_options": readable(parameters)}


def readable(entry: Any) -> Any:
    """A description without its tags. Code is named, with what sets it apart."""
    if isinstance(entry, list):
        return list(map(readable, entry))
    if not isinstance(entry, dict):
        return entry
    if entry.keys() == {"float"}:
        return float(entry["float"])
    if entry.keys() in ({"dict"}, {"array", "dtype"}):
        return readable(entry.get("dict", entry.get("array")))
    if name := class_of(entry):
        parts = entry.get("settings", {}) | entry.get("captures", {})
        parts |= {"fingerprint": entry["fingerprint"]} if "fingerprint" in entry else {}
        if "options" in entry:
            return {"class": name} | parts | readable(entry["options"])
        if "captures" in entry:
            return parts if len(parts) > 1 else parts["code"]
        return {"class": name} | parts if parts else name
    return {key: readable(item) for key, item in entry.items()}


def _plain(value: Any) -> Any:
    """TOML has no null."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return "none" if value is None else value
