"""Writing results, so that a failure leaves every existing file as it was."""

import os
import re
import stat
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from fusec.errors import Location, Refusal

STANDARD_OUTPUT = "-"

# Anything else under one of these names would only fail later, in a viewer or a linker.
_PICTURES = ".png .jpg .jpeg .gif .bmp .tif .tiff .webp .avif .ico .svg .svgz .pdf .ps .eps"
_OBJECTS = ".o .obj .a .lib .so .dll .dylib .exe .fatbin .cubin"


def is_terminal(path: str) -> bool:
    return path == STANDARD_OUTPUT and sys.stdout is not None and sys.stdout.isatty()


def check_suffix(path: str, written: str, offered: Collection[str]) -> None:
    """Refuse a name that promises another kind of file than one with the suffix `written`."""
    suffix = os.path.splitext(path)[1].lower()
    foreign = _PICTURES.split() + ([] if written == ".cubin" else _OBJECTS.split())
    if suffix in foreign and suffix != written and not os.path.isdir(path):
        if suffix in offered:
            problem = f"the flag asks for a {written} file: leave it out, or name the file so"
        else:
            problem = f"cannot write this kind of file, only {', '.join(offered)}"
        raise Refusal(problem, Location(path))


def check_destinations(
    paths: Sequence[str], inputs: Sequence[str | None], binary: bool = False
) -> None:
    """Refuse, before any work is done, what cannot or should not be written."""
    taken = {_identity(path): "is an input" for path in inputs if path}
    for path in paths:
        if binary and is_terminal(path):
            problem = "the result is binary, not for a terminal: name a file, or pipe it"
            raise Refusal(problem, Location("-o -"))
        if is_stream(path):
            continue
        if use := taken.get(_identity(path)):
            raise Refusal(f"this file {use}: name another with -o", Location(path))
        taken[_identity(path)] = "would be written twice"
        if os.path.isdir(path) or not path:
            raise Refusal("cannot write: a file name is needed, not a folder", Location(path))
        if path.endswith(("/", os.sep)) or not os.path.isdir(
            os.path.dirname(os.path.realpath(path))
        ):
            raise Refusal("cannot write: its folder does not exist", Location(path))
        if os.path.exists(path) and not os.access(path, os.W_OK):
            raise Refusal("cannot write: the file is read-only", Location(path))


def write_files(files: Sequence[tuple[str, str | bytes]]) -> None:
    """Write each beside its destination, then move all into place. "-" is standard output."""
    staged: list[tuple[str, str, str]] = []
    try:
        for path, content in files:
            data = content.encode(errors="replace") if isinstance(content, str) else content
            with _refusing(path):
                if is_stream(path):
                    _write_stream(path, data)
                    continue
                target = os.path.realpath(path)  # a symbolic link stays one
                draft = os.path.join(os.path.dirname(target), f".fusec-{os.urandom(6).hex()}")
                with open(draft, "xb") as file:
                    staged.append((path, draft, target))
                    file.write(data)
                with suppress(FileNotFoundError):
                    os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
        for path, draft, target in staged:
            with _refusing(path):
                os.replace(draft, target)
    finally:
        for _, draft, _ in staged:
            with suppress(FileNotFoundError):
                os.unlink(draft)


def is_stream(path: str) -> bool:
    """Whether it is a pipe, a device or an open descriptor, none of which can be replaced."""
    if re.fullmatch(r"-|/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+", path):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _write_stream(path: str, data: bytes) -> None:
    if path in (STANDARD_OUTPUT, "/dev/stdout"):
        if sys.stdout is None:
            raise Refusal("cannot write: it is closed", Location("standard output"))
        left = memoryview(data)
        while left:  # unbuffered, as under `python -u`, one write may take only a part
            left = left[sys.stdout.buffer.write(left) :]
        sys.stdout.buffer.flush()
    else:
        with open(path, "ab") as stream:
            stream.write(data)


def _identity(path: str) -> object:
    try:
        status = os.stat(0 if path == "-" else path)  # the shell may have opened a file as input
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


@contextmanager
def _refusing(path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        place = "standard output" if path == STANDARD_OUTPUT else path
        raise Refusal(f"cannot write: {error.strerror}", Location(place)) from None
