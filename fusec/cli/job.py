"""From the shared part of a command line to a file that is read, scheduled or compiled."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, NamedTuple

from fusec.cli.messages import report_warnings, texts_read
from fusec.cli.sizes import Given, given_sizes
from fusec.errors import Location, Notice, Refusal
from fusec.ir.fusion import Fusion, Source, StepText
from fusec.ir.sizes import bind_sizes
from fusec.pipeline import AfterStep, Compilation, Options, apply_schedule, compile_source
from fusec.read import read_file, read_source
from fusec.target import parse_target


def read_text(file: str) -> tuple[str, str]:
    if file == "-" and sys.stdin is None:
        raise Refusal("cannot read it: it is closed", Location("<stdin>"))
    if file in ("/dev/stdout", "/dev/stderr"):  # reading its own pipe would never end
        raise Refusal("this is an output, but is given as a FILE", Location(file))
    text, source_name = read_file(file)
    texts_read()[source_name] = text
    return text, source_name


class Job(NamedTuple):
    """One file, read, with the options that apply to it."""

    source: Source
    options: Options
    strict: bool
    print_after_all: bool
    diff: bool
    only: Sequence[str]
    one_of_several: str | None  # the file's name, if a message would not otherwise tell

    def with_options(self, **changes: Any) -> "Job":
        return self._replace(options=self.options._replace(**changes))

    def schedule(self) -> Fusion:
        with self._tracing() as after:
            fusion = apply_schedule(self.source, self.options, after)
        report_warnings(fusion.notices, self.strict)
        return fusion

    def compile(self) -> Compilation:
        try:
            with self._tracing() as after:
                compilation = compile_source(self.source, self.options, after)
        except Refusal as refusal:
            named = self._naming_file(Notice(refusal.message, refusal.location))
            raise Refusal(named.message, named.location) from None
        notices = [*compilation.program.notices]
        if self.options.target.batch_invariant:
            from fusec.report.invariance import invariance_notes

            notices += invariance_notes(compilation)
        report_warnings(map(self._naming_file, notices), self.strict)
        return compilation

    def _naming_file(self, notice: Notice) -> Notice:
        if self.one_of_several and not (notice.location and notice.location.line):
            return notice._replace(message=f"in {self.one_of_several}, {notice.message}")
        return notice

    @contextmanager
    def _tracing(self) -> Iterator[AfterStep | None]:
        if not (self.print_after_all or self.diff or self.only):
            yield None
            return
        from fusec.cli.trace import Trace

        trace = Trace(bind_sizes(self.source.fusion, self.options.bind), self.diff, self.only)
        yield trace
        trace.finish()


class Request(NamedTuple):
    """The shared part of a command line."""

    steps: tuple[StepText, ...] = ()
    bind: Sequence[Given] = ()
    shapes: Sequence[Given] = ()
    hints: Sequence[Given] = ()
    scheduler: str | None = None
    arch: str | None = None
    card: str | None = None
    exact_math: bool = False
    fast_math: bool = False
    batch_invariant: bool = False
    strict: bool = False
    print_after_all: bool = False
    diff: bool = False
    only: Sequence[str] = ()

    def open(self, file: str) -> Job:
        return self.open_all([file])[0]

    def open_all(self, files: Sequence[str]) -> list[Job]:
        target = parse_target(self.arch, self.exact_math, self.fast_math, self.card)
        target = target._replace(batch_invariant=self.batch_invariant)
        sources = [read_source(*read_text(file)) for file in files]
        fusions = [source.fusion for source in sources]
        binds = given_sizes(fusions, self.bind, self.shapes)
        hints = given_sizes(fusions, self.hints)
        return [
            Job(
                source,
                Options(_name(file), self.steps, bind, source.hints | hint, self.scheduler, target),
                self.strict,
                self.print_after_all,
                self.diff,
                [name.strip() for word in self.only for name in word.split(",")],
                file if len(files) > 1 else None,
            )
            for file, source, bind, hint in zip(files, sources, binds, hints, strict=True)
        ]


def _name(file: str) -> str:
    return "fusion" if re.fullmatch(r"-|/dev/(stdin|fd/\d+)", file) else PurePath(file).stem
