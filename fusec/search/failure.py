"""Running a command on a text, and telling whether two runs fail in the same way."""

import re
import subprocess
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from fusec.errors import Location, Refusal

PLACEHOLDER = "{}"


class Failure(NamedTuple):
    status: int
    kind: str  # the message, without what changes as the file shrinks


class FailingCommand:
    """A command that fails on `text`. Calling it tells whether it fails alike on another text."""

    def __init__(
        self, command: Sequence[str], scratch: Path, text: str, names: Collection[str]
    ) -> None:
        self._command = [word.replace(PLACEHOLDER, str(scratch)) for word in command]
        self._scratch, self._names = scratch, names
        self._timeout: float | None = None
        self.runs = 0
        start = time.monotonic()
        self.failure = self._run(text)
        self._timeout = 10 + 10 * (time.monotonic() - start)
        if self.failure.status == 0:
            raise Refusal("the command succeeds on this file, so there is no failure to keep")

    def __call__(self, text: str) -> bool:
        try:
            return self._run(text) == self.failure
        except subprocess.TimeoutExpired:
            return False

    def _run(self, text: str) -> Failure:
        self._scratch.write_text(text, encoding="utf-8")
        self.runs += 1
        try:
            done = subprocess.run(
                self._command, stdin=subprocess.DEVNULL, capture_output=True, timeout=self._timeout
            )
        except OSError as error:
            raise Refusal(f"cannot run it: {error.strerror}", Location(self._command[0])) from None
        errors = done.stderr.decode(errors="replace").replace(str(self._scratch), "")
        return Failure(done.returncode, message_kind(errors, self._names))


def message_kind(errors: str, names: Collection[str]) -> str:
    """The words of the first error line, or else of the last line, less numbers and `names`."""
    lines = [line for line in errors.splitlines() if line[:1].strip() and "warning:" not in line]
    line = next((each for each in lines if "error" in each.lower()), "".join(lines[-1:]))
    words = re.findall(r"\w+", line)
    return " ".join(word for word in words if word not in names and not re.search(r"\d", word))
