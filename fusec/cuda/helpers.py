"""The device helpers in the .cuh files, picked by name."""

import os
import re
from collections.abc import Iterable
from functools import cache

from fusec.cuda.layout import words_of

_FILES = (
    "types.cuh",
    "indices.cuh",
    "memory.cuh",
    "clusters.cuh",
    "arithmetic.cuh",
    "launches.cuh",
)
_HEADERS = {
    "cuda_bf16.h": re.compile(r"\b__\w*bfloat16"),
    "cuda_fp16.h": re.compile(r"\b__\w*half"),
    "cuda_fp8.h": re.compile(r"\b__nv_fp8"),
}


@cache
def helpers() -> dict[str, str]:
    """Each helper's text, after those that it uses."""
    found = {}
    for name in _FILES:
        with open(os.path.join(os.path.dirname(__file__), name), encoding="ascii") as file:
            for block in file.read().split("\n//: ")[1:]:
                title, _, text = block.partition("\n")
                found[title] = text.rstrip()
    return found


@cache
def _words_in(helper: str) -> frozenset[str]:
    # A struct's members share names with free functions, which it does not call.
    text = "" if helper == "Divisor" else helpers()[helper]
    return frozenset(words_of(re.sub("//.*", "", text)))


def preamble(words: Iterable[str]) -> list[str]:
    """The includes and the helpers that code with these identifiers needs, as paragraphs."""
    needed = set(words)
    texts = []
    for name, text in reversed(helpers().items()):
        if name in needed:
            texts.append(text)
            needed |= _words_in(name)
    builtins = " ".join(word for word in needed if word.startswith("__"))
    includes = [f"#include <{name}>" for name, used in _HEADERS.items() if used.search(builtins)]
    aliases = [text for text in reversed(texts) if text.startswith("using")]
    rest = [text for text in reversed(texts) if not text.startswith("using")]
    return [text for text in ("\n".join(includes), "\n".join(aliases), *rest) if text]
