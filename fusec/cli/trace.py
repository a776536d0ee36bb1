"""`--print-after-all`, with `--diff` and `--only`."""

from collections.abc import Sequence
from contextlib import suppress

from fusec.cli.messages import say
from fusec.errors import Location, Refusal
from fusec.ir.fusion import Fusion, StepText
from fusec.report.changes import changes, tensor_lines
from fusec.report.inlining import INLINING_STEPS, inlining_stops, inlining_tables
from fusec.report.tables import format_plain
from fusec.schedule import format_step, resolve_name
from fusec.write import print_fusion


class Trace:
    """Shows each step's result. `start` is the fusion that each variant's first step is given."""

    def __init__(self, start: Fusion, diff: bool, only: Sequence[str]) -> None:
        self.start = self.last = start
        self.diff, self.only = diff, only
        self.names: dict[str, str] = {}  # of `only`, so far: a later step may make the tensor
        self._find_names(start)

    def __call__(self, step: StepText, fusion: Fusion) -> None:
        if step.name == "reset" and self.last is not self.start:
            say("# The next variant")
            self.last = self.start
        before, self.last = self.last, fusion
        self._find_names(fusion)
        only = list(self.names.values()) if self.only else None
        if self.diff:
            lines = changes(before, fusion, only)
        elif only is None:
            lines = [print_fusion(fusion)]
        else:
            lines = [line for name in only for line in tensor_lines(fusion, name)]
        if step.name in INLINING_STEPS:
            stops = [s for s in inlining_stops(fusion) if only is None or s["tensor"] in only]
            lines += [f"# {line}" for line in format_plain(inlining_tables(stops)).splitlines()]
        if lines or only is None:
            say("\n".join([f"# After {format_step(step)}", *(lines or ["# no change"])]))

    def _find_names(self, fusion: Fusion) -> None:
        for text in (text for text in self.only if text not in self.names):
            with suppress(Refusal):
                self.names[text] = resolve_name(fusion, text)

    def finish(self) -> None:
        """Refuse a name that no tensor ever had."""
        for text in (text for text in self.only if text not in self.names):
            try:
                resolve_name(self.last, text)
            except Refusal as refusal:
                raise refusal.at(Location(f"--only {text}")) from None
