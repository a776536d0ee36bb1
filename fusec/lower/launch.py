"""The shape of one launch, from the parallel types of the tensors that a kernel computes."""

from collections.abc import Iterable

from fusec.errors import Refusal
from fusec.ir.axes import Axis, ParallelType
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.shared_loops import carried_loops
from fusec.ir.tensor import Memory, Tensor
from fusec.symbolic import ONE, ZERO, Expr, as_expr, maximum, product, symbol
from fusec.target import MAX_BLOCK, MAX_GRID, MAX_THREADS, Target

BLOCK_TYPES = (ParallelType.BIDx, ParallelType.BIDy, ParallelType.BIDz)
THREAD_TYPES = (ParallelType.TIDx, ParallelType.TIDy, ParallelType.TIDz)


def is_trivial(axis: Axis) -> bool:
    """Whether a loop axis holds one value, and so needs no loop."""
    return axis.is_broadcast or axis.extent == 1


class Launch:
    def __init__(self, fusion: Fusion, leaders: Iterable[str], target: Target) -> None:
        self.fusion, self.target = fusion, target
        self.users: dict[ParallelType, list[tuple[Tensor, Axis]]] = {}
        self.cluster: dict[ParallelType, int] = {}
        tensors = [fusion[name] for name in leaders]
        stored = [t.name for t in tensors if Memory.GLOBAL in self._memories(t)]
        for tensor in tensors:
            for axis in tensor.loop:
                kind = tensor.parallel_type(axis)
                if kind.is_launched and not is_trivial(axis) and self._sets_extent(tensor, axis):
                    self.users.setdefault(kind, []).append((tensor, axis))
        self.extents = {
            kind: self._extent(kind, stored)
            for kind in (*BLOCK_TYPES, *THREAD_TYPES)
            if kind in self.users
        }
        self.indices = {kind: symbol(kind.value, limit=e) for kind, e in self.extents.items()}
        for tensor in tensors:
            if tensor.cluster and not is_trivial(tensor.cluster):
                self._add_cluster(tensor, tensor.cluster)

    def _memories(self, tensor: Tensor) -> list[Memory]:
        return [self.fusion[name].memory for name in self.fusion.siblings(tensor.name)]

    def _sets_extent(self, tensor: Tensor, axis: Axis) -> bool:
        """An axis that its memory distributes is computed only where a consumer runs."""
        memories = self._memories(tensor)
        shared = Memory.SHARED in memories and tensor.parallel_type(axis).is_thread
        carried = axis in carried_loops(self.fusion.definitions[tensor.name], tensor)
        return carried or shared or Memory.GLOBAL in memories

    def _extent(self, kind: ParallelType, stored: list[str]) -> Expr:
        users = self.users[kind]
        extent, *others = dict.fromkeys(axis.extent for _, axis in users)
        spanning = {tensor.name for tensor, axis in users if not axis.is_reduction}
        if kind.is_block and not others and spanning.issuperset(stored):
            return extent  # where this is 0 there is nothing to store, and no launch
        for other in others:
            extent = maximum(extent, other)
        return maximum(extent, ONE)

    def _add_cluster(self, tensor: Tensor, axis: Axis) -> None:
        target = self.target
        kind, blocks = tensor.parallel_type(axis), axis.extent.constant
        where = self.fusion.blame(tensor.name)
        if not kind.is_block or not blocks or self.extent(kind) != blocks:
            problem = f"the cluster of {tensor.name} must be a whole, constant axis of the grid"
            raise Refusal(problem, where)
        self.cluster[kind] = blocks
        if (product(map(as_expr, self.cluster.values())).constant or 1) > target.max_cluster:
            most = f"{target.max_cluster} blocks" if target.max_cluster > 1 else "no clusters"
            raise Refusal(
                f"the cluster of {tensor.name} is too large: {target.name} has {most}", where
            )

    def extent(self, kind: ParallelType) -> Expr:
        return self.extents.get(kind, ONE)

    def index(self, kind: ParallelType) -> Expr:
        return self.indices.get(kind, ZERO)

    def dimensions(self, kinds: tuple[ParallelType, ...]) -> tuple[Expr, Expr, Expr]:
        x, y, z = map(self.extent, kinds)
        return x, y, z

    @property
    def threads(self) -> Expr:
        return product(self.dimensions(THREAD_TYPES))

    def limits(self) -> list[Requirement]:
        def limit(kinds: tuple[ParallelType, ...], most: int, rule: str) -> list[Requirement]:
            total = product(map(self.extent, kinds))
            if total.range[1] <= most:
                return []
            names = list(
                dict.fromkeys(t.name for kind in kinds for t, _ in self.users.get(kind, ()))
            )
            reason = f"{rule} (for the loops of {', '.join(names[:3])})"
            where = self.fusion.blame(*names, verb="parallelize")
            return [Requirement(total, "<=", as_expr(most), reason, where)]

        pairs = zip((*BLOCK_TYPES, *THREAD_TYPES), (*MAX_GRID, *MAX_BLOCK), strict=True)
        found = limit(THREAD_TYPES, MAX_THREADS, f"a block has at most {MAX_THREADS} threads")
        for kind, most in pairs:
            found += limit((kind,), most, f"{kind.name} can be at most {most}")
        return found
