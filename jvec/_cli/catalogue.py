"""`jvec list`: what each environment is, read from the code."""

import dataclasses
import inspect
import json as jsonlib
import math
from typing import Any

import jax
import numpy as np

import jvec
from jvec._cli.imports import Imports
from jvec.extend import ADAPTED_PACKAGES, agents_of, is_static


def catalogue(
    envs: tuple[str, ...] = (), /, json: bool = False, markdown: bool = False, imports: Imports = ()
) -> None:
    """List environments with their spaces, agents, limit and parameters.

    Args:
        envs: Environment ids. By default, all of jvec's. A library's name, such as jumanji, lists
            the ids of its environments.
        json: Print JSON.
        markdown: Print the catalogue page of the manual.
    """
    if json and markdown:
        raise ValueError("choose one of --json and --markdown")
    if envs and set(envs) <= set(ADAPTED_PACKAGES):  # building them all would take minutes
        ids = [id for package in envs for id in jvec.list_envs(package)]
        print(jsonlib.dumps(ids, indent=2) if json else "\n".join(ids))
        return
    made = {id: jvec.make(id) for id in envs or jvec.list_envs()}
    entries = (_describe(id, env) for id, env in made.items())
    if json:
        print(jsonlib.dumps(list(entries), indent=2, default=str))
        return
    if markdown:
        print("# Catalogue\n\n`make docs` writes this page from `jvec list --markdown`.", end=" ")
        print("Changing a static option recompiles.")
    for entry in entries:
        print(_as_markdown(entry) if markdown else _as_text(entry))


def _describe(id: str, env: jvec.Env) -> dict[str, Any]:
    fields = [field for field in dataclasses.fields(env) if field.name != "max_steps"]
    limit = env.max_steps
    return {
        "id": id,
        "description": (inspect.getdoc(env) or "").split("\n\n")[0].replace("\n", " "),
        "agents": jax.tree.map(lambda reward: math.prod(reward.shape), agents_of(env)),
        "observation_space": jax.tree.map(repr, env.observation_space),
        "action_space": jax.tree.map(repr, env.action_space),
        "max_steps": None if limit is None else int(limit),
        "parameters": {f.name: _plain(getattr(env, f.name)) for f in fields if not is_static(f)},
        "static_options": {f.name: getattr(env, f.name) for f in fields if is_static(f)},
    }


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | jax.Array) else value


def _facts(entry: dict[str, Any]) -> dict[str, str]:
    def show_tree(tree: Any) -> str:
        return str(tree).replace("'", "")

    def show_values(values: dict[str, Any]) -> str:
        return ", ".join(
            f"{k}={v:.6g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in values.items()
        )

    facts = {
        "Agents": show_tree(entry["agents"]),
        "Observation": show_tree(entry["observation_space"]),
        "Action": show_tree(entry["action_space"]),
        "Time limit": str(entry["max_steps"]),
        "Parameters": show_values(entry["parameters"]),
        "Static options": show_values(entry["static_options"]),
    }
    return {label: fact for label, fact in facts.items() if fact}


def _as_text(entry: dict[str, Any]) -> str:
    lines = (f"  {label:<15} {fact}\n" for label, fact in _facts(entry).items())
    return f"{entry['id']}: {entry['description']}\n{''.join(lines)}"


def _as_markdown(entry: dict[str, Any]) -> str:
    lines = (f"- {label}: `{fact}`" for label, fact in _facts(entry).items())
    return f"\n## {entry['id']}\n\n{entry['description']}\n\n" + "\n".join(lines)
