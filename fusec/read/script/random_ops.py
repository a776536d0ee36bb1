"""The ops of `fd.ops` that draw random numbers."""

from collections.abc import Callable, Sequence

from fusec.errors import Refusal
from fusec.ir.build_values import Value
from fusec.ir.builder import Builder
from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant, Operand
from fusec.read.script.pointwise import Pointwise


def _equals(value: Value, number: int) -> bool:
    return (value.value if isinstance(value, Constant) else value) == number


class RandomOps(Pointwise):
    def __init__(self, builder: Builder, seed: Callable[[], Operand]) -> None:
        """Ops that name no seed share `seed()`, and get the offsets 0, 1, ... in order."""
        super().__init__(builder)
        self._seed = seed
        self._draws = 0

    def _random(
        self,
        draw: Callable[..., str],
        shape: Sequence[Operand],
        dtype: DType,
        state: tuple[Operand | None, Operand | None],
        scale: Value = 1,
        shift: Value = 0,
    ) -> Operand:
        seed, offset = state
        if seed is None and offset is None:
            self._draws += 1
            x: Operand = draw(shape, self._seed(), self._draws - 1, dtype.math)
        elif seed is None or offset is None:
            raise Refusal("rng_seed and rng_offset are given together, or not at all")
        else:
            x = draw(shape, seed, offset, dtype.math)
        for function, operand, neutral in (("mul", scale, 1), ("add", shift, 0)):
            if not _equals(operand, neutral):
                x = self.apply(function, x, operand)
        return self.builder.cast(x, dtype)

    def uniform(
        self,
        minval: Operand,
        maxval: Operand,
        shape: list[Operand],
        dtype: DType = DType.FLOAT,
        rng_seed: Operand | None = None,
        rng_offset: Operand | None = None,
    ) -> Operand:
        width = maxval if _equals(minval, 0) else self.apply("sub", maxval, minval)
        return self._random(self.builder.rand, shape, dtype, (rng_seed, rng_offset), width, minval)

    def normal(
        self,
        mean: Operand,
        std: Operand,
        shape: list[Operand],
        dtype: DType = DType.FLOAT,
        rng_seed: Operand | None = None,
        rng_offset: Operand | None = None,
    ) -> Operand:
        return self._random(self.builder.randn, shape, dtype, (rng_seed, rng_offset), std, mean)

    def rand_like(self, x: Operand) -> Operand:
        return self._random(
            self.builder.rand, self.builder.shape(x), self.fusion.dtype_of(x), (None, None)
        )

    def randn_like(self, x: Operand) -> Operand:
        dtype = self.fusion.dtype_of(x)
        return self._random(self.builder.randn, self.builder.shape(x), dtype, (None, None))
