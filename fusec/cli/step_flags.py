"""Schedule steps as flags. click loses the order of interleaved options, so they are read here."""

import os
from collections.abc import Collection

import click

from fusec.errors import Location
from fusec.ir.fusion import StepText
from fusec.read import split_arguments
from fusec.schedule import STEPS


class StepOption(click.Option):
    """Tells click of a step, for completion and for its messages; `take_steps` does the reading."""

    def __init__(self, name: str) -> None:
        flags = [f"--{name}", "step_" + str(list(STEPS).index(name))]
        super().__init__(flags, is_flag=not STEPS[name].usage, multiple=True, expose_value=False)

    def get_help_record(self, ctx: click.Context) -> None:
        return None


def format_steps(formatter: click.HelpFormatter) -> None:
    spellings: dict[object, list[str]] = {}
    for name, step in STEPS.items():
        spellings.setdefault(step, []).append(name)
    rows = [
        (f"--{', --'.join(names)} {STEPS[names[0]].usage}", STEPS[names[0]].help)
        for names in spellings.values()
    ]
    with formatter.section("Schedule steps, applied in order after the file's own"):
        formatter.write_dl(rows)


def take_steps(words: list[str], valued: Collection[str]) -> tuple[list[StepText], list[str]]:
    """The steps in a command line, and the rest of it. `valued` are the flags that take a value."""
    steps: list[StepText] = []
    rest: list[str] = []
    waiting = words[::-1]
    while waiting and waiting[-1] != "--":
        word = waiting.pop()
        flag, equals, value = word.partition("=")
        name = flag[2:]
        if not flag.startswith("--") or name not in STEPS:
            rest += [word, waiting.pop()] if word in valued and waiting else [word]
            continue
        usage = STEPS[name].usage
        if usage and not equals:
            if not usage.startswith("["):
                if not waiting or waiting[-1].startswith("--"):
                    raise click.UsageError(f"Option '{flag}' needs its arguments: {flag} {usage}")
                value = waiting.pop()
            elif waiting and not _is_flag_or_file(waiting[-1]):
                value = waiting.pop()
        arguments = split_arguments(value) if value else ()
        steps.append(StepText(name, arguments, Location(f"{flag} {value}".rstrip())))
    return steps, rest + waiting[::-1]


def _is_flag_or_file(word: str) -> bool:
    is_path = word.endswith(".fir") or os.path.basename(word) != word or os.path.isfile(word)
    return word.startswith("-") or is_path
