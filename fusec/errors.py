"""The ways fusec says no. Any other exception is a bug in fusec."""

from typing import NamedTuple


class Location(NamedTuple):
    """A place in a file, or (with line 0) a whole file or a flag such as `--split y,0,4`."""

    source: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return f"{self.source}:{self.line}:{self.column}" if self.line else self.source


class Notice(NamedTuple):
    """A warning: the work goes on, unless `--strict` turns it into a refusal."""

    message: str
    location: Location | None = None
    is_note: bool = False  # advice, which `--strict` lets pass

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.location else self.message


class Refusal(Exception):
    """The input, the schedule or the arguments cannot be accepted (exit status 1)."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = location

    def at(self, location: Location | None) -> "Refusal":
        """Locate the refusal, unless the code that raised it knew a better place."""
        self.location = self.location or location
        return self

    def __str__(self) -> str:
        return str(Notice(self.message, self.location))


class Fault(Exception):
    """A comparison or the simulator found something wrong (exit status 3)."""
