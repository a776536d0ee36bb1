"""C++ names for the user's names and types."""

import re
from collections.abc import Iterable
from functools import cache

from fusec.cuda.helpers import helpers
from fusec.cuda.layout import words_of
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import ALL_FUNCTIONS

TYPES = {dtype: dtype.short for dtype in DType} | {
    DType.UINT32: "unsigned",
    DType.INDEX: "int64",
    DType.HALF: "__half",
    DType.BFLOAT16: "__nv_bfloat16",
    DType.INT4: "Int4",
    DType.UINT4: "Uint4",
    DType.E2M1: "Float4",
    DType.E8M0: "Exponent8",
    DType.E4M3: "__nv_fp8_e4m3",
    DType.E5M2: "__nv_fp8_e5m2",
}

_COUNT = re.compile(r"#\d+")  # which makes a name of kernel IR unique
_WORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return
co_yield compl concept const const_cast consteval constexpr constinit continue decltype default
delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline
int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected
public register reinterpret_cast requires restrict return short signed sizeof static static_assert
static_cast struct switch template this thread_local throw true try typedef typeid typename typeof
union unsigned using virtual void volatile while xor xor_eq
threadIdx blockIdx blockDim gridDim warpSize dim3 atomicAdd atomicMax atomicMin unknown_zeros
errno linux unix stdin stdout stderr math_errhandling
"""
# Macros of the C library and of CUDA, and their types, are too many to list but easy to spot.
_RESERVED = re.compile(
    r"[A-Z]{3}|[A-Z]+_[A-Z0-9]|[LP]_(tmp|ctermid|cuserid)|cu(da)?[A-Z]|CUuuid|.*_t$"
)

# What a function with C linkage may not be called, as the C library or CUDA has the name.
_LIBRARY = re.compile(
    r"""
    (a?(sin|cos|tan)(h|pi)?|atan2|sincos(pi)?|exp(2|10|m1)?|log(2|10|1p|b)?|i?logb|llogb|r?(sq|cb)rt
    |pow|r?hypot|erfc?(x|inv)?|[lt]?gamma|ceil|floor|trunc|l*round(even)?|l*rint|nearbyint|fabs|fma
    |fm(ax|in)(mag)?|fmod|modf|fdim|frexp|ldexp|remainder|remquo|drem|copysign|nan|finite|[jy][01n]
    |next(after|toward|up|down)|scalbl?n?|significand|r?norm([34]d)?|normcdf(inv)?|fdivide
    |[fd](add|sub|mul|div|sqrt|fma)|canonicalize|totalorder|[gs]etpayload|signbit)
    ([fl]|f\d+x?)?
    |u?l*(abs|div|min|max)|is(al(num|pha)|ascii|blank|digit|inf|lower|nan|space|upper|finite)[fl]?
    |isnormal|is(greater|less)(equal)?|to(lower|upper|ascii)|ato[fil]l?|s?rand(om)?(_r)?|\wrand48
    |mem(c?cpy|chr|cmp|mem|move|set)|b(cmp|copy|search|zero)|ffsl*|r?index|qsort|p?select
    |str(n?(cat|cmp|cpy|dup|len)|r?chr|error|sep|spn|str|to\w+)|[fsv]*n?(printf|scanf)
    |[fp]?(open|close|read|write|seek|tell|flush|getc|gets|putc|puts|stat)|(get|put)(char|line|env)
    |(m|c|re|v)alloc|alloca|free|abort|(at)?exit|system|assert|main|std|c?time|clock(64)?|sleep|tm
    |remove|rename|rewind|link|pipe|poll|send|recv|bind|connect|accept|listen|socket|signal|raise
    |kill|wait|fork|sync|dup|access|truncate|mmap|error|warn|err|basename|daylight|timezone|signgam
    |f(max|min)imum\w*|u?fromfp\w*|cyl_bessel_\w+|(asc|diff|gm|local|mk|strf)time|q?[efg]cvt|offsetof
    |aligned_alloc|clock_\w*time|(init|set)state|timer_(create|delete)|mk[sd]?temp|realpath|swab
    |all|any|ballot|saturate|half2?|nv(_\w+)?|make_\w+\d|u?(char|short|int|long|longlong)[1-4]?
    |(float|double)[1-4]|Packed|Divisor|u?int\d+|is_floating|has_sign|bits_in
    """,
    re.VERBOSE,
)


@cache
def _taken() -> frozenset[str]:
    spellings = " ".join(
        row.cuda.replace("{f}", f) for row in ALL_FUNCTIONS.values() for f in ("", "f")
    )
    return frozenset([*_WORDS.split(), *words_of(spellings), *helpers()])


def _identifier(name: str) -> str:
    """Letters, digits and single underscores, beginning with a letter."""
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    return plain if plain[:1].isalpha() else f"v{plain}"


def launcher_name(name: str) -> str:
    plain = _identifier(name)
    if plain in _WORDS.split() or _RESERVED.match(plain) or _LIBRARY.fullmatch(plain):
        return f"{plain}_fusion"
    return plain


class Names:
    """The names of one function. No two things get the same, and none hides what it calls."""

    def __init__(self) -> None:
        self._given: dict[tuple[object, str], str] = {}
        self._used: set[str] = set()
        self._counts: dict[str, int] = {}  # the last suffix of each stem

    def of(self, kind: object, name: str) -> str:
        found = self._given.get((kind, name))
        if found is None:
            found = self._given[kind, name] = self.fresh(name)
        return found

    def renew(self, kind: object, name: str) -> str:
        """A new spelling for a name that now stands for something else."""
        self._given.pop((kind, name), None)
        return self.of(kind, name)

    def declare(self, kind: object, name: str, title: str = "") -> str:
        """A spelling for a local, which `release` frees again."""
        found = self._given[kind, name] = self.fresh(_COUNT.sub("", title or name))
        return found

    def release(self, names: Iterable[str]) -> None:
        """Let fresh names that have gone out of scope be given again."""
        for name in names:
            self._used.remove(name)
            stem, _, count = name.rpartition("_")
            if count.isdigit() and stem in self._counts:
                self._counts[stem] = min(self._counts[stem], int(count) - 1)

    def fresh(self, wanted: str) -> str:
        name = stem = _identifier(wanted)
        if name in _taken() or _RESERVED.match(name):
            name += "_"
        while name in self._used or name in _taken():
            self._counts[stem] = self._counts.get(stem, 1) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._used.add(name)
        return name
