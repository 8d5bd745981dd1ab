"""Which Kafka release starts on which recording, and in which mode."""

import re
from dataclasses import dataclass
from typing import Self

from conformance import kafka
from conformance.trials import Failure

VERSION = r"\d+\.\d+\.\d+"


@dataclass(frozen=True)
class Target:
    """Named `3.6.2`, `2.8.2-zookeeper` or, for an upgrade, `3.6.2-to-4.4.0`. The default mode is KRaft."""

    recorded_by: str
    release: str
    uses_zookeeper: bool = False

    @classmethod
    def named(cls, name: str) -> Self:
        parts = re.fullmatch(rf"({VERSION})(-zookeeper)?(?:-to-({VERSION}))?", name)
        if not parts:
            raise Failure(f"{name} is not of the form VERSION[-zookeeper][-to-VERSION]")
        return cls(parts[1], parts[3] or parts[1], bool(parts[2]))

    @property
    def recording(self) -> str:
        return f"{self.recorded_by}-zookeeper" if self.uses_zookeeper else self.recorded_by

    @property
    def is_upgrade(self) -> bool:
        return self.release != self.recorded_by

    @property
    def name(self) -> str:
        return f"{self.recording}-to-{self.release}" if self.is_upgrade else self.recording

    @property
    def check_options(self) -> list[str]:
        """For a healthy node. Except in an upgrade, the release that the disk shows must do."""
        return ["--kafka", self.release] if self.is_upgrade else []

    def is_before(self, release: str) -> bool:
        return kafka.is_before(self.release, release)


MAIN = Target.named(kafka.RELEASE)
RECORDED = [*map(Target.named, ("2.8.2-zookeeper", "3.6.2", "3.9.2-zookeeper", "3.9.2")), MAIN]
