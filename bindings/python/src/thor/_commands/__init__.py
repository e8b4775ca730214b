"""The `thor` command. Each subcommand is a module with `configure(parser)` and `run(arguments)`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from thor import _thor
from thor._commands import cache, check, explain, info

COMMANDS = {"info": info, "explain": explain, "check": check, "cache": cache}


def main(command_line: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="thor", description="NumPy code in, fused CPU and CUDA kernels out.")
    parser.add_argument("--version", action="version", version=f"thor {_thor.version}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        command.configure(subparsers.add_parser(name, help=command.__doc__, description=command.__doc__))
    arguments = parser.parse_args(command_line)
    try:
        return int(COMMANDS[arguments.command].run(arguments))
    except (ValueError, _thor.DeviceError) as error:
        print(f"thor {arguments.command}: {error}", file=sys.stderr)
        return 1
