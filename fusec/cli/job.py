"""What all commands share: the file, the sizes, the steps, and the options of the compiler."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

import click

from fusec.auto.choice import SCHEDULERS
from fusec.cli.messages import report_warnings, texts_read
from fusec.cli.output import check_suffix
from fusec.cli.sizes import Given, given_sizes, read_shapes, read_sizes
from fusec.cli.step_flags import StepOption, format_steps, take_steps
from fusec.errors import Location, Notice, Refusal
from fusec.ir.fusion import Fusion, Source, StepText
from fusec.ir.sizes import bind_sizes
from fusec.pipeline import AfterStep, Compilation, Options, apply_schedule, compile_source
from fusec.read import read_file, read_source
from fusec.schedule import STEPS
from fusec.target import CARDS, parse_target

Callback = TypeVar("Callback", bound=Callable[..., Any])

# Paths are only completed here: a missing or unreadable file is a refusal, not wrong usage.
PATH = click.Path(readable=False, allow_dash=True)
file_argument = click.argument("file", type=PATH)


class _Output(click.Option):
    """`-o`. It is read first, for `_Form`."""

    def __init__(self, flags: Sequence[str], suffix: str, **kwargs: Any) -> None:
        super().__init__(flags, metavar="OUT", type=PATH, is_eager=True, **kwargs)
        self.suffix = suffix


class _Form(click.Option):
    """A choice of what to write. By default it is the one with the suffix of -o, or the first."""

    def __init__(self, flags: Sequence[str], suffixes: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(flags, type=click.Choice(list(suffixes)), callback=self._choose, **kwargs)
        self.suffixes = suffixes

    def _choose(self, ctx: click.Context, _: click.Parameter, given: str | None) -> str:
        output = (ctx.params.get("output") or "").lower()
        named = [form for form, suffix in self.suffixes.items() if output.endswith(suffix)]
        return given or (named or list(self.suffixes))[0]


def output_option(
    help: str, default: str | None = None, suffix: str = "text"
) -> Callable[[Callback], Callback]:
    """`suffix` says what the command writes, unless it has a `form_option`."""
    return click.option("-o", "--output", cls=_Output, suffix=suffix, default=default, help=help)


def form_option(
    flag: str, suffixes: Mapping[str, str], help: str
) -> Callable[[Callback], Callback]:
    help += f"  [default: by OUT's suffix, or {next(iter(suffixes))}]"
    return click.option(flag, cls=_Form, suffixes=suffixes, help=help)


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
        report_warnings(map(self._naming_file, compilation.program.notices), self.strict)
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


def _size_options() -> list[click.Parameter]:
    return [
        click.Option(
            ["--bind"],
            metavar="SIZE=N",
            callback=read_sizes,
            multiple=True,
            help="Fix a size. One left unbound is an argument of the kernel.",
        ),
        click.Option(
            ["--shape", "shapes"],
            metavar="T=N,N,...",
            callback=read_shapes,
            multiple=True,
            help="Fix the sizes in a tensor's logical shape.",
        ),
    ]


def _compiler_options() -> list[click.Parameter]:
    return [
        click.Option(
            ["--hint", "hints"],
            metavar="SIZE=N",
            callback=read_sizes,
            multiple=True,
            help="Tune for this value of a size, but leave it unbound.",
        ),
        click.Option(
            ["--scheduler"],
            type=click.Choice(["auto", *SCHEDULERS]),
            help="Drop any schedule and apply this scheduler's.",
        ),
        click.Option(
            ["--arch"],
            metavar="sm_NN[,...]",
            help="sm_80 or later. With several, one .cu serves all of them.  [default: sm_90]",
        ),
        click.Option(
            ["--card"],
            metavar="NAME",
            help=f"Plan and estimate for one of {', '.join(CARDS)}.  [default: by --arch]",
        ),
        click.Option(["--exact-math"], is_flag=True, help="Use no approximate instructions."),
        click.Option(
            ["--fast-math"],
            is_flag=True,
            help="Allow approximate instructions for outputs of every type.",
        ),
        click.Option(
            ["--batch-invariant"],
            is_flag=True,
            help="Give a row the same bits whatever the sizes of the axes that are not reduced.",
        ),
        click.Option(["--strict"], is_flag=True, help="Refuse whatever gives a warning."),
        click.Option(
            ["--print-after-all"],
            is_flag=True,
            help="Show the IR after each step, on standard error.",
        ),
        click.Option(["--diff"], is_flag=True, help="Show only what each step changed."),
        click.Option(
            ["--only"], metavar="T", multiple=True, help="Show only these tensors after each step."
        ),
    ]


class FusionCommand(click.Command):
    """A command with the shared flags, which its callback receives as `request`."""

    def __init__(self, *args: Any, compiles: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += _size_options() + (_compiler_options() if compiles else [])
        self.params += map(StepOption, STEPS)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:  # completing a command line that is still being typed
            return super().parse_args(ctx, args)
        options = [each for each in self.params if isinstance(each, click.Option)]
        valued = {flag for each in options if not each.is_flag for flag in each.opts}
        try:
            steps, rest = take_steps(args, valued)
        except click.UsageError as error:
            ctx.fail(error.message)
        rest = super().parse_args(ctx, rest)
        self._check_suffixes(ctx.params)
        shared = {name: ctx.params.pop(name) for name in Request._fields if name in ctx.params}
        ctx.params["request"] = Request(tuple(steps), **shared)
        return rest

    def _check_suffixes(self, values: Mapping[str, Any]) -> None:
        offered = [each.suffix for each in self.params if isinstance(each, _Output)]
        written = "".join(offered)
        for form in (each for each in self.params if isinstance(each, _Form)):
            offered, written = list(form.suffixes.values()), form.suffixes[values[str(form.name)]]
        check_suffix(values.get("output") or "", written, offered)
        check_suffix(values.get("header") or "", ".h", [".h"])

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_options(ctx, formatter)
        format_steps(formatter)
