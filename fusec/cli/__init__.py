"""The `fusec` command: finds the subcommand, and turns whatever it raises into an exit status."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from fusec.cli.messages import ARGUMENTS, report_bug, report_error
from fusec.errors import Fault, Refusal

REFUSED, FAULT, BUG = 1, 3, 4
INTERRUPTED, PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE

COMMANDS = (
    "compile",
    "run",
    "print",
    "print-transforms",
    "print-maps",
    "explain",
    "bench",
    "tune",
    "reduce",
    "test",
)


class Commands(click.Group):
    """Imports only the subcommand that is called, to keep start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        ctx.meta[ARGUMENTS] = list(args)
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. The commands are {', '.join(COMMANDS)}.")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(500_000)  # imports and a compile make many small objects, and few cycles
        atexit.register(gc.freeze)  # a last collection of garbage would take a quarter of a compile
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Refusal as refusal:
            report_error(refusal.message, refusal.location)
            ctx.exit(REFUSED)
        except MemoryError:
            report_error("there is not enough memory for these sizes")
            ctx.exit(REFUSED)
        except Fault as fault:
            report_error(str(fault))
            ctx.exit(FAULT)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            # Python flushes standard output once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(PIPE_CLOSED)
        except Exception as error:
            report_bug(error)
            ctx.exit(BUG)


@click.group(
    "fusec",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="fusec", message="fusec %(version)s")
def main() -> None:
    """Compile fusions of tensor operations, in .fir files or nvFuser's scripts, to CUDA kernels.

    \b
    Examples:
      fusec compile softmax.fir --bind N=4096
      fusec run softmax.fir --shape x=8,1000 --check
      fusec compile --help

    \b
    Exit status: 0 done, 1 refused, 2 wrong usage, 3 a wrong result, 4 a bug in fusec.
    Completion:  eval "$(_FUSEC_COMPLETE=bash_source fusec)", or zsh_source or fish_source.
    """
