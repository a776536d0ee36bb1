"""Built kernels on disk. The cache only ever saves time: no state of it is an error."""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path

from fusec.cache_folder import cache_folder
from fusec.cuda import nvrtc


def cached_cubin(source: str, arch: int) -> bytes:
    key = hashlib.sha256("\0".join([nvrtc.version(), *nvrtc.options(arch), source]).encode())
    path = Path(cache_folder("kernels"), f"{key.hexdigest()}.cubin")

    def checksum(cubin: bytes) -> bytes:
        return hashlib.sha256(key.digest() + cubin).digest()

    with suppress(OSError):
        entry = path.read_bytes()
        cubin, check = entry[: -key.digest_size], entry[-key.digest_size :]
        if checksum(cubin) == check:
            return cubin
    cubin = nvrtc.build(source, arch).binary
    with suppress(OSError):
        _write_whole(path, cubin + checksum(cubin))
    return cubin


def _write_whole(path: Path, entry: bytes) -> None:
    """Other processes see the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(entry)
        draft.replace(path)
