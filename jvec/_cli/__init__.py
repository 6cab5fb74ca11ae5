"""The `jvec` command."""

import os
import sys
from collections.abc import Sequence

import tyro

from jvec._cli.bench import bench
from jvec._cli.catalogue import catalogue
from jvec._cli.render import render


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        tyro.extras.subcommand_cli_from_dict(
            {"list": catalogue, "render": render, "bench": bench},
            prog="jvec",
            description="Reinforcement-learning environments as pure JAX functions.",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, TypeError, OSError, MemoryError, RuntimeError) as error:
        sys.exit(f"jvec: {' '.join(str(error).split())}")
    except KeyboardInterrupt:
        sys.exit(130)
