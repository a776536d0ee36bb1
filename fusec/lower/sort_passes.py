"""A sort as passes over keys: one that sorts runs, and as many as it takes to merge those.

Note [A sort is scheduled like a reduction]. The keys hold their positions, so it does not matter
which thread loads which. The innermost unrolled loops over the sorted axis, and one thread axis,
make a tile that is sorted at once. If the tile is the whole axis, the keys are left in shared
memory, where any thread of the block can read any of them. Otherwise each iteration of the other
loops stores a run, and further kernels merge the runs. If slices read only the first keys, only
so many are kept of every run, and serial loops merge tile after tile into one.
"""

from math import inf, prod

from fusec.errors import Refusal
from fusec.ir.axes import Axis, AxisKind, Domain, TransformKind
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Elementwise, Link, Rearrange, Relation, Sort, record
from fusec.ir.tensor import Memory, Tensor
from fusec.lower.launch import is_trivial
from fusec.lower.sort_keys import KeyFormat, Recipe
from fusec.schedule import STEPS
from fusec.schedule.rfactor import as_reduction, first_stage
from fusec.symbolic import ONE, Expr, as_expr, ceil_div, minimum, product
from fusec.target import power_of_two_above

MOST_KEYS = 64  # in one thread's registers
_MOST_ROWS = 16  # whose least keys one thread keeps at once
_RANKED_AT_ONCE = 4  # runs: each key is looked for in all the others
_RUNS_OF_ANY_LENGTH = 16  # with no bound on a row, so many become one before the last merge
_FEW_KEYS = 1 << 19  # launches then cost more than searches
_RANKING_THREADS = 256
_TILE_THREADS, _TILE_KEYS = 128, 16  # of a block that merges a pair, and of each of its threads


@record
class SortRuns(Sort):
    """Sorts keys along the reduction axes, into the last axis. It has a result for each word."""

    registers: tuple[int, ...] = ()  # the places of the tile's loops
    threads: int | None = None  # the place of its thread axis
    is_stored: bool = False
    stands_for: str = ""  # the tensor that steps and messages know
    form: KeyFormat | None = None

    runs_alone = True

    def carried(self, result: Tensor) -> Domain:
        return tuple(axis for axis in result.logical if axis.is_reduction)

    @property
    def ends_kernel(self) -> bool:
        return self.is_stored


@record
class MergeRuns(Sort):
    """Merges groups of sorted runs. Rows are the axes before `axis`; the rest count as one.

    If its threads have a loop, each block makes a tile of a pair's merge. Otherwise each thread
    finds the rank of one key, which is more work, but takes any number of runs in one launch.
    """

    rank: int = 0  # of its operands
    size: Expr = ONE  # of their rows
    stride: int = 1  # from one run to the next
    length: int = 1  # of a run, unless the row ends first
    group: Expr = ONE
    kept: int = 1  # of a pair's merge

    runs_alone = True

    def carried(self, result: Tensor) -> Domain:
        return ()

    def links(self, position: int, result: Tensor) -> list[Link]:
        within_row: list[Link] = [(Relation.DROPPED, None)] * (self.rank - self.axis)
        return super().links(position, result)[: self.axis] + within_row

    @property
    def ends_kernel(self) -> bool:
        return True


@record
class _SortedKey(Rearrange):
    """Puts the last axis of a pass back in the place of the sorted one."""

    axis: int
    rank: int

    def links(self, position: int, result: Tensor) -> list[Link]:
        rows = super().links(position, result)
        last: Link = Relation.WITHIN, rows.pop(self.axis)[1]
        return [*rows, *[(Relation.DROPPED, None)] * (self.rank - len(rows) - 1), last]


def keys_read(fusion: Fusion, op: Sort) -> int | float:
    """At most how many of the first elements of each row are stored or read."""

    def end(name: str) -> int | float:
        user, tensor = fusion.definitions[name], fusion[name]
        if isinstance(user, Rearrange) and user.kind == "slice":
            for each in tensor.structure:
                if each.kind is TransformKind.RESIZE and each.inputs[0] is tensor.root[op.axis]:
                    return (each.outputs[0].size - each.parameters[0]).range[1]
        return inf

    ends = [end(user) for name in op.results for user in fusion.consumers(name)]
    ends += [inf for name in op.results if name in fusion.outputs]
    return min(max(ends, default=1), fusion[op.results[0]].shape[op.axis].range[1])


def expand_sorts(fusion: Fusion) -> None:
    for op in fusion.ops():
        if isinstance(op, Sort):
            _expand(fusion, op)


def _expand(fusion: Fusion, op: Sort) -> None:
    values, read = fusion[op.results[0]], keys_read(fusion, op)
    wanted = read if read == inf else power_of_two_above(int(read))
    form, recipe = KeyFormat.of(values, op.axis, op.descending), Recipe(fusion, values)
    words = _sort_runs(fusion, op, form, form.pack(recipe, str(op.operands[0]), op.axis), wanted)
    words = _merge_runs(fusion, words, len(values.axes) - 1, wanted)
    placed = [recipe.tensor(dtype) for dtype in form.words]
    for name, word in zip(placed, words, strict=True):
        fusion.define(_SortedKey((name,), (word,), "permute", op.axis, len(fusion[word].axes)))
    in_memory = fusion[words[0]].memory is Memory.GLOBAL
    for name, source in zip(op.results, form.unpack(recipe, placed), strict=True):
        fusion.define(Elementwise((name,), (source,), "cast"))
        tensor = fusion[name]._replace(cluster=None)
        if name not in fusion.outputs and (in_memory or tensor.memory is not Memory.GLOBAL):
            tensor = tensor.unscheduled(Memory.LOCAL)._replace(recomputed=True)
        fusion.put(tensor)


def _iterations_from(tensor: Tensor, first: Axis, only_rows: bool = False) -> int | float:
    """Of one thread's loops, from `first` inward."""
    return prod(
        axis.extent.constant or inf
        for axis in tensor.loop[tensor.loop.index(first) :]
        if not (is_trivial(axis) or tensor.parallel_type(axis).is_launched)
        and not (only_rows and axis.is_reduction)
    )


def _tile(tensor: Tensor) -> tuple[list[Axis], Axis | None]:
    """The loops that a thread's registers span, and the thread axis that the network does."""
    along = [axis for axis in tensor.loop if axis.is_reduction and not is_trivial(axis)]
    registers: list[Axis] = []
    for axis in reversed([a for a in along if not tensor.parallel_type(a).is_launched]):
        if _iterations_from(tensor, axis) > MOST_KEYS or (
            registers and axis not in tensor.parallel
        ):
            break
        registers.insert(0, axis)
    fit = [
        axis
        for axis in along
        if tensor.parallel_type(axis).is_thread and (axis.extent.constant or 0).bit_count() == 1
    ]
    return registers, max(fit, key=lambda axis: axis.extent.range[1], default=None)


def _sort_runs(
    fusion: Fusion, op: Sort, form: KeyFormat, words: list[str], wanted: int | float
) -> list[str]:
    values = fusion[op.results[0]]
    whole = as_reduction(fusion, values, op.axis)
    if whole is None:
        raise Refusal(
            f"a loop of {values.name} runs over its sorted axis and another; keep the two apart",
            fusion.blame(values.name),
        )
    registers, threads = _tile(whole)
    tile = [*registers, *([threads] if threads else [])]
    capacity = power_of_two_above(prod(axis.extent.constant or 1 for axis in tile))

    def makes_runs(axis: Axis) -> bool:
        if axis in tile or is_trivial(axis):
            return False
        if whole.parallel_type(axis).is_launched:
            return True
        has_room = _iterations_from(whole, axis, only_rows=True) <= _MOST_ROWS
        return not has_room or (wanted > capacity and axis.extent.range[1] > 1)

    reduced = [axis for axis in whole.loop if axis.is_reduction and not makes_runs(axis)]
    has_runs = any(axis.is_reduction and makes_runs(axis) for axis in whole.loop)
    read = [fusion[name].memory for name in op.results if fusion.is_read(name)]
    is_output = any(name in fusion.outputs for name in op.results)
    is_stored = has_runs or (Memory.GLOBAL in read and not is_output)
    rows = next((k for k, axis in enumerate(whole.loop) if axis.is_reduction), 0)
    names: list[str] = []
    for word in words:
        first = first_stage(fusion, whole, reduced)
        end = len(first.logical) - (len(values.axes) - 1 - op.axis)
        rank = fusion.new_axis(AxisKind.ITERATION, as_expr(int(min(wanted, capacity))))
        logical = (*first.logical[: op.axis], *first.logical[end:], *first.logical[op.axis : end])
        names.append(fusion.fresh_name(f"{values.name}.runs"))
        fusion.put(
            first._replace(
                name=names[-1],
                dtype=fusion[word].dtype,
                logical=(*logical, rank),
                memory=Memory.GLOBAL if is_stored else Memory.SHARED,
                compute_at=0 if is_stored else rows,
                segment=values.segment if is_stored and not has_runs else None,
                cluster=None,
                recomputed=False,
            )
        )
    places = tuple(map(whole.loop.index, registers))
    across = whole.loop.index(threads) if threads else None
    tiling = places, across, is_stored, values.name, form
    fusion.define(SortRuns(tuple(names), tuple(words), op.axis, False, *tiling))
    return names


def _merge_runs(fusion: Fusion, words: list[str], rows: int, wanted: int | float) -> list[str]:
    first = fusion[words[0]]
    runs, length = product(first.shape[rows:-1]), first.shape[-1].constant or 1
    size, stride, joined = runs * length, length, 1
    has_tiles = length >= _TILE_THREADS * _TILE_KEYS  # so every run is whole tiles
    while (most := runs.range[1]) > 1:
        is_enough = most == inf and joined >= _RUNS_OF_ANY_LENGTH
        is_many = (product(first.shape[:rows]) * size).range[1] > _FEW_KEYS
        in_tiles = has_tiles and is_many and not is_enough
        count = 2 if in_tiles else _RANKED_AT_ONCE
        takes_all = is_enough or (most < 2 * count and not in_tiles)
        group, left = (runs, ONE) if takes_all else (as_expr(count), ceil_div(runs, count))
        kept = int(min(wanted, length * count))
        # The last run may be short. Beyond `length`, a run holds keys that nothing wants.
        if in_tiles:
            last = minimum(size - (left - 1) * count * length, kept)
            merged = size if kept > length else (left - 1) * kept + last
        else:
            last = minimum(size - (runs - 1) * stride, length)
            merged = size if stride == length else (runs - 1) * length + last
        names = tuple(_flat_rows(fusion, fusion[word], rows, merged) for word in words)
        layout = len(fusion[words[0]].axes), size, stride, length, group, kept
        fusion.define(MergeRuns(names, tuple(words), rows, False, *layout))
        for step in _merge_schedule(rows, in_tiles):
            STEPS[step[0]].apply(fusion, [names[0], *map(str, step[1:])])
        words, runs, size, joined = list(names), left, merged, joined * count
        stride, length = kept if in_tiles else length * count, kept
    return words


def _merge_schedule(rows: int, in_tiles: bool) -> list[tuple[str, *tuple[object, ...]]]:
    blocks = [("merge", 0)] * rows
    launch = ("parallelize", 0, "BIDx"), ("parallelize", 1, "TIDx")
    if in_tiles:
        tile = ("split", rows, _TILE_KEYS), ("split", rows, _TILE_THREADS)
        return [*tile, *blocks, *launch, ("parallelize", 2, "Unroll")]
    # With fewer registers, the searches would take turns.
    return [*blocks, ("split", 0, _RANKING_THREADS), *launch, ("resident-blocks", 6)]


def _flat_rows(fusion: Fusion, like: Tensor, rows: int, size: Expr) -> str:
    axes = [fusion.new_axis(a.kind.plain, a.extent, a.expanded) for a in like.axes[:rows]]
    own = (*axes, fusion.new_axis(AxisKind.ITERATION, size))
    name = fusion.fresh_name(f"{like.name.rpartition('.')[0]}.merged")
    fusion.put(
        Tensor(name, like.dtype, own, own, own, location=like.location, memory=Memory.GLOBAL)
    )
    return name
