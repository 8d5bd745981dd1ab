"""The table of damage cases."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from conformance.damage.files import Hit
from conformance.damage.node import Node

Base = Literal["clean", "killed"]
# A checker must report "damage", and must not call "benign" an error.
Kind = Literal["damage", "benign"]


@dataclass(frozen=True)
class Case:
    name: str
    base: Base
    kind: Kind
    what: str
    apply: Callable[[Node], Hit]

    @property
    def check_options(self) -> list[str]:
        """Damage under a matching CRC shows only when the records are parsed."""
        return ["--deep"] if "resealed" in self.name else []


CASES: dict[str, Case] = {}


def case(base: Base, kind: Kind = "damage") -> Callable[[Callable[[Node], Hit]], Case]:
    """Registers a function as a case, named after it and described by its docstring."""

    def register(function: Callable[[Node], Hit]) -> Case:
        name = function.__name__.replace("_", "-")
        assert function.__doc__ and name not in CASES, name
        CASES[name] = Case(name, base, kind, " ".join(function.__doc__.split()), function)
        return CASES[name]

    return register
