"""The damage cases. Each picks its target by partition name and rank, so it fits any recording of the workload."""

# Importing a module registers its cases.
from conformance.cases import (
    checkpoints,
    directories,
    indexes,
    killed,
    kraft,
    loading,
    partition_files,
    segments,
    starts,
)
from conformance.damage.registry import CASES, cases_for

__all__ = [
    "CASES",
    "cases_for",
    "checkpoints",
    "directories",
    "indexes",
    "killed",
    "kraft",
    "loading",
    "partition_files",
    "segments",
    "starts",
]
