"""`fusec test`: compare what commands print with what they printed before."""

import re
import shlex
from contextlib import chdir
from difflib import unified_diff
from pathlib import Path
from typing import NamedTuple

import click
from click.testing import CliRunner

from fusec.cli import BUG, INTERRUPTED, main
from fusec.cli.flags import PATH
from fusec.cli.job import read_text
from fusec.cli.output import STANDARD_OUTPUT, check_destinations, write_files
from fusec.errors import Fault, Location, Refusal

_RUN = r"[^\S\n]*#[^\S\n]*RUN:[^\S\n]*"
_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
_SCRIPTS = (".py", ".txt")


class Case(NamedTuple):
    file: Path
    commands: list[list[str]]  # the words after `fusec`

    @property
    def recording(self) -> Path:
        return self.file.with_suffix(".out")


@click.command("test")
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option("--update", is_flag=True, help="Record what the commands give now.")
def command(paths: tuple[str, ...], update: bool) -> None:
    """Run the `# RUN: fusec ...` lines of files, and compare with NAME.out.

    A PATH is a file, or a folder to search. Each line runs in its file's folder, with no shell,
    and %s stands for the file. What it prints and its exit status are compared.

    \b
    Examples:
      fusec test tests/fusions --update
      fusec test tests/fusions
    """
    files = {file.resolve(): file for path in paths for file in _files(Path(path))}
    cases = [_read_case(file) for file in files.values()]
    recorded: dict[Path, Case] = {}
    for case in cases:
        if (other := recorded.setdefault(case.recording.resolve(), case)) is not case:
            problem = f"{other.file} has the same recording, {case.recording}: rename one of them"
            raise Refusal(problem, Location(str(case.file)))
    if update:
        check_destinations([str(case.recording) for case in cases], [*map(str, files)])
    failed, changed = [], []
    for case in cases:
        is_recorded = case.recording.exists()
        old = re.sub(r"\r\n", "\n", read_text(str(case.recording))[0]) if is_recorded else ""
        new, has_crashed = _run(case)
        if update and new != old and not has_crashed:
            changed.append((str(case.recording), new))
        elif new != old or has_crashed:
            failed.append(str(case.file))
            labels = f"{case.recording}{' (missing)' * (not is_recorded)}", f"{case.file} (now)"
            _show("".join(unified_diff(old.splitlines(True), new.splitlines(True), *labels)))
    write_files(changed)
    _show("".join(f"updated {path}\n" for path, _ in changed))
    _show(f"{len(cases) - len(failed)} of {len(cases)} passed\n")
    if failed:
        advice = "a bug in fusec is never recorded" if update else "--update records what is right"
        raise Fault(f"{', '.join(failed)} failed; {advice}")


def _show(text: str) -> None:
    write_files([(STANDARD_OUTPUT, text)])


def _files(path: Path) -> list[Path]:
    """Of a folder: every .fir file, and the scripts that have a RUN line."""
    if str(path) == "-":
        raise click.UsageError("a test needs a file, beside which its recording lies")
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and (
            file.suffix == ".fir"
            or (
                file.suffix in _SCRIPTS
                and re.search(f"(?m)^{_RUN}fusec".encode(), file.read_bytes())
            )
        )
    ]
    if not found:
        raise Refusal("this folder holds no .fir file", Location(str(path)))
    return found


def _read_case(file: Path) -> Case:
    text, name = read_text(str(file))
    own = f"./{file.name}" if file.name.startswith("-") else file.name
    commands = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if start := re.match(_RUN, line):
            where = Location(name, number, start.end() + 1)
            commands.append(
                [word.replace("%s", own) for word in _words(line[start.end() :], where)]
            )
    if not commands:
        raise Refusal(
            "it has no `# RUN: fusec ...` line, so there is nothing to test", Location(name)
        )
    return Case(file, commands)


def _words(line: str, where: Location) -> list[str]:
    if shell := re.search(r"[|&;<>`$]", re.sub(_QUOTED, "", line).partition("#")[0]):
        problem = f"`{shell[0]}` needs a shell, and a RUN line has none"
        raise Refusal(f"{problem}: quote it, or write a line for each command", where)
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        raise Refusal(f"cannot read this command: {str(error).lower()}", where) from None
    if words[:1] != ["fusec"] or words[1:2] == ["test"]:
        raise Refusal("a RUN line holds one fusec command, other than `fusec test`", where)
    return words[1:]


def _run(case: Case) -> tuple[str, bool]:
    """The transcript, and whether a command met a bug."""
    parts, has_crashed = [], False
    for words in case.commands:
        with chdir(case.file.parent):
            result = CliRunner().invoke(main, words, catch_exceptions=False)
        if result.exit_code == INTERRUPTED:
            raise KeyboardInterrupt
        has_crashed |= result.exit_code == BUG
        printed = result.stderr + result.stdout
        status = f"[exit status {result.exit_code}]\n" if result.exit_code else ""
        ending = "\n" if printed and not printed.endswith("\n") else ""
        parts.append(f"$ fusec {shlex.join(words)}\n{printed}{ending}{status}")
    return "\n".join(parts), has_crashed
