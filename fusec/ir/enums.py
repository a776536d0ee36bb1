"""The base of the IR's enumerations."""

from enum import Enum


class Word(Enum):
    """Hashed by identity: passes look these up all the time, and Enum's own hash runs in Python."""

    __hash__ = object.__hash__
