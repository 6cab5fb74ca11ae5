"""The frozen dataclass pytree under `Env` and `Policy`."""

import dataclasses
from typing import Any

import jax
from flax import serialization, struct


class Node(struct.PyTreeNode):
    """A flax `PyTreeNode` whose class is part of its tree structure.

    JAX finds the structures of any two registered dataclasses equal if their fields line up, and
    `jit` can then run one class's program for the other. Subclasses that differ only in their
    methods are the rule here, so they are registered as custom nodes, which compare by class.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        dataclasses.dataclass(**{"frozen": True, **options})(cls)
        cls._flax_dataclass = True  # type: ignore[attr-defined]  # flax leaves it as it is
        fields = dataclasses.fields(cls)
        static = [field.name for field in fields if is_static(field)]
        traced = [field.name for field in fields if not is_static(field)]

        def get(node: Node, names: list[str]) -> tuple[Any, ...]:
            return tuple(getattr(node, name) for name in names)

        def build(constants: Any, children: Any) -> Node:
            return cls(**dict(zip(static + traced, (*constants, *children), strict=True)))

        def to_dict(node: Node) -> dict[str, Any]:
            return {name: getattr(node, name) for name in traced}

        paths = [jax.tree_util.GetAttrKey(name) for name in traced]
        jax.tree_util.register_pytree_with_keys(
            cls,
            lambda node: (list(zip(paths, get(node, traced), strict=True)), get(node, static)),
            build,
            lambda node: (get(node, traced), get(node, static)),
        )
        serialization.register_serialization_state(
            cls,
            lambda node: serialization.to_state_dict(to_dict(node)),
            lambda node, saved: node.replace(**serialization.from_state_dict(to_dict(node), saved)),
        )


def is_static(field: dataclasses.Field[Any]) -> bool:
    return not field.metadata.get("pytree_node", True)
