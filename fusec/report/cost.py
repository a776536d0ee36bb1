"""The estimate as users see it: a table, JSON fields, a note, and the test of `--min-share`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fusec.auto.sizes import sample_sizes
from fusec.cost import LARGE_BYTES
from fusec.cost.causes import losses, megabytes
from fusec.cost.program import KernelCost, ProgramCost, program_cost
from fusec.errors import Location, Notice, Refusal
from fusec.ir.sizes import equal_sizes, shaping_scalars, substitute_sizes
from fusec.lower.plan import Program
from fusec.report.tables import Table

_NOTED_SHARE = 0.5


class Sizes(NamedTuple):
    values: dict[str, int]  # of those that are not bound
    assumed: frozenset[str]  # those with no hint, which count as the scheduler takes them


def _estimated_sizes(program: Program, hints: Mapping[str, int]) -> Sizes:
    names = [*program.sizes, *shaping_scalars(program.fusion)]
    if all(name in hints for name in names):
        return Sizes({name: hints[name] for name in names}, frozenset())
    equal = equal_sizes(program.requirements)
    free = [name for name in names if name not in equal]
    aliases = {
        name: value.symbols[0].name for name, value in equal.items() if value.atom and value.symbols
    }
    given = {aliases.get(name, name): size for name, size in hints.items()}
    unified = substitute_sizes(program.fusion, equal) if equal else program.fusion
    known = {name: 1 for value in equal.values() for name in value.names}
    known |= sample_sizes(unified, free, given)
    values = {name: equal[name].evaluate(known) if name in equal else known[name] for name in names}
    guessed = {name for name in free if name not in given}
    derived = {name for name, value in equal.items() if value.names & guessed}
    return Sizes(values, frozenset(guessed | derived))


class Costed(NamedTuple):
    program: Program
    sizes: Sizes
    cost: ProgramCost

    @staticmethod
    def of(program: Program, hints: Mapping[str, int]) -> "Costed":
        sizes = _estimated_sizes(program, hints)
        return Costed(program, sizes, program_cost(program, sizes.values))

    def table(self) -> Table:
        cost, rows = self.cost, []
        kernels = self.program.variants[cost.variant].kernels
        for number, (kernel, own) in enumerate(zip(kernels, cost.kernels, strict=True), 1):
            read, written, time = own.counts.bytes_read, own.counts.bytes_written, own.time
            traffic = megabytes(read), megabytes(written)
            shape = f"{time.occupancy:.0%}", f"{time.waves:,.1f}"
            name = f"{number}: {kernel.writes[0]}" + ", ..." * (len(kernel.writes) > 1)
            rows.append((name, *traffic, *shape, f"{time.us:,.1f} us", time.bound))
        floor = (
            f"{cost.floor_us:,.1f} us would move the {megabytes(sum(cost.needed.totals))} needed"
        )
        notes = [f"{cost.us:,.1f} us, {cost.share:.0%} of the memory limit: {floor}"]
        found = losses(self.program, cost)[:3]
        notes += [f"{e.us:,.1f} us lost: {e.cause}" for e in found if e.us > cost.us / 6]
        variant = f", variant {cost.variant + 1}" * (len(self.program.variants) > 1)
        header = "kernel", "read", "written", "occupancy", "waves", "time", "bound"
        return Table(f"Estimate for {self._where}{variant}", header, rows, notes)

    def data(self) -> dict[str, Any]:
        cost = self.cost
        return {
            "card": self.program.target.card,
            "estimated_sizes": dict(self.sizes.values),
            "estimated_variant": cost.variant + 1,
            "floor_us": _rounded(cost.floor_us),
            "estimate_us": _rounded(cost.us),
            "share": _rounded(cost.share),
            "losses": [
                {"us": _rounded(us), "tensor": tensor, "cause": cause}
                for us, tensor, cause in losses(self.program, cost)
                if us > cost.us / 20
            ],
        }

    def note(self) -> Notice | None:
        """If it is large and slow."""
        moved = sum(k.counts.bytes_read + k.counts.bytes_written for k in self.cost.kernels)
        if moved <= LARGE_BYTES or self.cost.share >= _NOTED_SHARE:
            return None
        return Notice(*self._shortfall(""), is_note=True)

    def require(self, least: float) -> None:
        if not self.cost.share >= least:
            raise Refusal(*self._shortfall(f", and --min-share asks for {least:.1%}"))

    @property
    def _where(self) -> str:
        sizes, assumed = self.sizes
        shown = [f"{name} = {n}" + " (no hint)" * (name in assumed) for name, n in sizes.items()]
        return self.program.target.card + (f" at {', '.join(shown)}" if shown else "")

    def _shortfall(self, against: str) -> tuple[str, Location | None]:
        cost, fusion = self.cost, self.program.fusion
        digits = 1 if against or cost.share < 0.01 else 0
        share = f"{cost.share:.{digits}%} of the memory limit"
        text = f"{self.program.name} is estimated at {share} on {self._where}{against}"
        worst = losses(self.program, cost)[0]
        name = worst.tensor
        while name not in fusion.tensors and "." in name:  # a step's or lowering's own tensor
            name = name.rpartition(".")[0]
        return f"{text}: {worst.cause}", fusion[name].location if name in fusion.tensors else None


def kernel_data(cost: KernelCost) -> dict[str, Any]:
    counts, time = cost.counts, cost.time
    parts = {name: us for name, us in time._asdict().items() if name.endswith("_us")}
    return {
        "bytes_read": round(counts.bytes_read),
        "bytes_written": round(counts.bytes_written),
        "estimate_us": _rounded(time.us),
        "bound": time.bound,
        "times": _all_rounded(parts),
        "instructions": _all_rounded(counts.instructions._asdict()),
        "registers": counts.registers,
        "occupancy": _rounded(time.occupancy),
        "waves": _rounded(time.waves),
    }


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _all_rounded(values: Mapping[str, float]) -> dict[str, float]:
    return {name: _rounded(value) for name, value in values.items()}
