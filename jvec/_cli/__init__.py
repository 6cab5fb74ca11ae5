"""The `jvec` command."""

import sys
from collections.abc import Sequence

import tyro

from jvec._cli.bench import bench


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        tyro.extras.subcommand_cli_from_dict(
            {"bench": bench},
            prog="jvec",
            description="Reinforcement-learning environments as pure JAX functions.",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except (ValueError, TypeError, OSError, MemoryError, RuntimeError) as error:
        sys.exit(f"jvec: {' '.join(str(error).split())}")
    except KeyboardInterrupt:
        sys.exit(130)
