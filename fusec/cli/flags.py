"""The flags that commands share, and the command class that reads them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from fusec.auto.choice import SCHEDULERS
from fusec.cli.job import Request
from fusec.cli.output import check_suffix
from fusec.cli.sizes import read_shapes, read_sizes
from fusec.cli.step_flags import StepOption, format_steps, take_steps
from fusec.schedule import STEPS
from fusec.target import CARDS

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
