"""The `options` of `torch.compile`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fusec.errors import Refusal


class BackendOptions(NamedTuple):
    device: str = "cuda"
    strict: bool = False
    dump: Path | None = None
    exact_math: bool = False
    fast_math: bool = False
    batch_invariant: bool = False


def read_options(given: Mapping[str, Any]) -> BackendOptions:
    for name, value in given.items():
        if name not in BackendOptions._fields:
            legal = ", ".join(BackendOptions._fields)
            raise Refusal(f"fusec has no option {name!r}; its options are: {legal}")
        if name == "device" and value not in ("cuda", "sim"):
            raise Refusal(f'the option device must be "cuda" or "sim", not {value!r}')
        if name == "dump" and not isinstance(value, str | os.PathLike | None):
            raise Refusal(f"the option dump must be a folder's path, not {value!r}")
        if name not in ("device", "dump") and not isinstance(value, bool):
            raise Refusal(f"the option {name} must be True or False, not {value!r}")
    options = BackendOptions(**given)
    return options._replace(dump=None if options.dump is None else Path(options.dump))
