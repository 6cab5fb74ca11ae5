"""The frozen dataclass pytree under `Env` and `Policy`."""

import dataclasses
import functools
import inspect
from collections.abc import Iterable
from typing import Any, ClassVar

import jax
from flax import serialization, struct

from jvec._core.support.arguments import suggest


class Node(struct.PyTreeNode):
    """A flax `PyTreeNode` whose class is part of its tree structure.

    JAX finds the structures of any two registered dataclasses equal if their fields line up, and
    `jit` can then run one class's program for the other. Subclasses that differ only in their
    methods are the rule here, so they are registered as custom nodes, which compare by class.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        _declare_overridden_fields(cls)
        dataclasses.dataclass(**{"frozen": True, **options})(cls)
        cls._flax_dataclass = True  # type: ignore[attr-defined]  # flax leaves it as it is
        fields = dataclasses.fields(cls)
        static = [field.name for field in fields if is_static(field)]
        traced = [field.name for field in fields if not is_static(field)]

        def get(node: Node, names: list[str]) -> tuple[Any, ...]:
            own = vars(node)
            return tuple(own[name] if name in own else getattr(node, name) for name in names)

        def constants(node: Node) -> tuple[Any, ...]:
            return _has_derived_attributes(node), *get(node, static)

        def build(constants: Any, children: Any) -> Node:
            """Without `__init__`, whose checks would meet tracers and JAX's placeholders."""
            values = dict(zip(static + traced, (*constants[1:], *children), strict=True))
            return cls(**values) if constants[0] else _assemble(cls, values)

        def to_dict(node: Node) -> dict[str, Any]:
            return {name: getattr(node, name) for name in traced}

        paths = [jax.tree_util.GetAttrKey(name) for name in traced]
        jax.tree_util.register_pytree_with_keys(
            cls,
            lambda node: (list(zip(paths, get(node, traced), strict=True)), constants(node)),
            build,
            lambda node: (get(node, traced), constants(node)),
        )
        serialization.register_serialization_state(
            cls,
            lambda node: serialization.to_state_dict(to_dict(node)),
            lambda node, saved: node.replace(**serialization.from_state_dict(to_dict(node), saved)),
        )


def _declare_overridden_fields(cls: type[Node]) -> None:
    """Make a new default for an inherited field do what it looks like.

    Dataclasses ignore `max_steps = 200` without an annotation, and forget that a redeclared field
    was static or bounded.
    """
    annotations = inspect.get_annotations(cls)
    bases = filter(dataclasses.is_dataclass, reversed(cls.__bases__))
    for name, inherited in {x.name: x for base in bases for x in dataclasses.fields(base)}.items():
        if name not in vars(cls):
            continue
        if isinstance(vars(cls)[name], property):
            annotations[name] = ClassVar  # derived, so no longer a field
            continue
        annotations.setdefault(name, inherited.type)
        if not isinstance(vars(cls)[name], dataclasses.Field):
            setattr(
                cls, name, dataclasses.field(default=vars(cls)[name], metadata=inherited.metadata)
            )
        if name == "max_steps" and next(iter(annotations)) != name:
            vars(cls)[name].kw_only = True  # it would otherwise take the first positional argument
    cls.__annotations__ = annotations


def _replace(node: Node, **changes: Any) -> Any:
    """A copy with other values in some fields."""
    check_field_names(type(node), changes)
    return copy_with(node, changes)


Node.replace = _replace  # type: ignore[assignment, method-assign]  # flax would overwrite a method


def check_field_names(cls: type[Any], names: Iterable[str]) -> None:
    """Refuse a name that is no field of the dataclass, and suggest one that is."""
    known = [field.name for field in dataclasses.fields(cls)]
    for name in names:
        if name not in known:
            shown = [field.name for field in public_fields(cls)]
            raise TypeError(f"{cls.__name__} has no parameter {name!r}. {suggest(name, shown)}")


def public_fields(node: Any) -> list[dataclasses.Field[Any]]:
    """The fields of a dataclass that users set. jvec hides its own with `_` and `repr=False`."""
    return [x for x in dataclasses.fields(node) if x.init and (x.repr or x.name[0] != "_")]


def is_static(field: dataclasses.Field[Any]) -> bool:
    """Whether a dataclass field is static, and so is not a leaf of the pytree."""
    return not field.metadata.get("pytree_node", True)


def copy_with(node: Any, changes: dict[str, Any]) -> Any:
    """`dataclasses.replace`. A check in `__post_init__` that needs a traced value is skipped."""
    try:
        return dataclasses.replace(node, **changes)
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError):
        if _has_derived_attributes(node):
            raise
        values = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
        return _assemble(type(node), values | changes)


def _assemble(cls: type[Node], values: dict[str, Any]) -> Any:
    node = object.__new__(cls)
    vars(node).update(values)
    return node


def _has_derived_attributes(node: Node) -> bool:
    """Whether `__post_init__` set anything but fields. Only running it again can renew those."""
    others = vars(node).keys() - node.__dataclass_fields__.keys()
    return any(
        not isinstance(getattr(type(node), n, None), functools.cached_property) for n in others
    )
