"""The table of damage cases."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from conformance import kafka
from conformance.damage.files import Hit
from conformance.damage.node import Node
from conformance.target import Target

Base = Literal["clean", "killed"]
# A checker must report "damage", and must not call "benign" an error.
Kind = Literal["damage", "benign"]
Condition = Callable[[Target], bool]


@dataclass(frozen=True)
class Case:
    name: str
    base: Base
    kind: Kind
    what: str
    apply: Callable[[Node], Hit]
    applies_to: Condition

    @property
    def check_options(self) -> list[str]:
        """Damage under a matching CRC shows only when the records are parsed."""
        return ["--deep"] if "resealed" in self.name else []


Decorator = Callable[[Callable[[Node], Hit]], Case]
CASES: dict[str, Case] = {}
# These test only the forecast. The others also test findings and repairs.
START_CASES: dict[str, Case] = {}


def anywhere(_: Target) -> bool:
    return True


def kraft(target: Target) -> bool:
    return not target.uses_zookeeper


def zookeeper(target: Target) -> bool:
    return target.uses_zookeeper


def with_directory_ids(target: Target) -> bool:
    return kraft(target) and not kafka.is_before(target.recorded_by, "3.7")


def with_topic_ids(target: Target) -> bool:
    """2.8 writes partition.metadata only when the controller names a partition twice in one run of the broker."""
    return not kafka.is_before(target.recorded_by, "3.0")


def cases_for(target: Target) -> dict[str, Case]:
    return {name: case for name, case in (CASES | START_CASES).items() if case.applies_to(target)}


def case(base: Base, kind: Kind = "damage", on: Condition = anywhere, table: dict[str, Case] = CASES) -> Decorator:
    """Registers a function as a case, named after it and described by its docstring."""

    def register(function: Callable[[Node], Hit]) -> Case:
        name = function.__name__.replace("_", "-")
        assert function.__doc__ and name not in CASES | START_CASES, name
        table[name] = Case(name, base, kind, " ".join(function.__doc__.split()), function, on)
        return table[name]

    return register


def start_case(base: Base, on: Condition = anywhere) -> Decorator:
    return case(base, on=on, table=START_CASES)
