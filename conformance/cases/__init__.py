"""The damage cases. Each picks its target by partition name and rank, so it fits any recording of the workload."""

# Importing a module registers its cases.
from conformance.cases import checkpoints, directories, indexes, killed, kraft, loading, partition_files, segments
from conformance.damage.registry import CASES

__all__ = [
    "CASES",
    "checkpoints",
    "directories",
    "indexes",
    "killed",
    "kraft",
    "loading",
    "partition_files",
    "segments",
]
