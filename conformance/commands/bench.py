"""Prints speed as ratios within one run: against a bare CRC loop, cat and real Kafka, and as the job grows."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from conformance import archive_data, bench_data, cluster_data, disk_data, fixtures, kafka, repair_data
from conformance.damage.node import RECOVERY_POINT
from conformance.server import Server
from conformance.trials import need, same, select

ROUNDS, SLOW_ROUNDS = 7, 3
SECTOR_BYTES = 512
# The flags that Kafka's own scripts give its tools.
TOOL_JVM = ("-Xmx256M", "-server", "-XX:+UseG1GC", "-Dfile.encoding=UTF-8")
Command = Sequence[object]
DUMPS = {
    "json": ["--records", "--format", "json"],
    "text": ["--records"],
    "key": ["--key", "absent"],
    "grep": ["--grep", "absent-text"],
}
# Each job's damaged node, and its usual size.
REPAIRS = (
    ("repair-segments", repair_data.segments, 2000, "segments"),
    ("repair-partitions", repair_data.partitions, 2000, "damaged partitions"),
    ("salvage-transaction-state", repair_data.transaction_state, 200_000, "records"),
    ("salvage-consumer-offsets", repair_data.consumer_offsets, 200_000, "records"),
)

# Each command, with a directory that examples/large-state.rs writes.
STATE_LOGS = (
    ("metadata", "metadata"),
    ("metadata", "metadata-long"),
    ("groups", "offsets-10k"),
    ("groups", "offsets-1m"),
)


class Cost(NamedTuple):
    seconds: float
    peak_mib: float


class Row(NamedTuple):
    cost: Cost
    comparison: str


def timed(command: Command, status: int = 0) -> Cost:
    """Linux counts this process's own memory into a child's peak, so no peak reads lower than about 20 MiB."""
    start = time.perf_counter()
    # On a terminal, stderr would get a progress bar, which is no part of the job.
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    same(process.returncode, status, f"exit status of `{' '.join(map(str, command))[:200]}`")
    return Cost(seconds, usage.ru_maxrss / 1024)


def best(*commands: Command, rounds: int = ROUNDS, measure: Callable[[Command], Cost] = timed) -> list[Cost]:
    """The fastest run of each. They take turns, so that a noisy moment costs all alike."""
    runs = [[measure(command) for command in commands] for _ in range(rounds)]
    return [min(costs) for costs in zip(*runs, strict=True)]


def cat(root: Path) -> Command:
    return ["find", root, "-type", "f", "-exec", "cat", "{}", "+"]


def growth(small: Cost, large: Cost, baseline: str) -> Row:
    time_ratio, memory_ratio = large.seconds / small.seconds, large.peak_mib / small.peak_mib
    return Row(large, f"{time_ratio:.1f}x the time and {memory_ratio:.1f}x the memory of {baseline}")


@dataclass(frozen=True)
class Bench:
    binary: Path
    divisor: int
    scratch: Path

    def jobs(self) -> dict[str, Callable[[], Row]]:
        jobs: dict[str, Callable[[], Row]] = {}
        for shape in ("bulk", "single", "chatty", "wide"):
            jobs[f"check/{shape}"] = partial(self.against_loop, shape, ["check"])
        jobs["check/cold"] = self.from_cold_cache
        for shape in ("bulk", "zstd"):
            jobs[f"deep/{shape}"] = partial(self.against_loop, shape, ["check", "--deep"])
        jobs["offsets"] = partial(self.against_loop, "bulk", ["offsets"])
        offset = 4_000_000 // self.divisor
        seek = ["dump", "--records", "--offset", f"{offset}..{offset + 9}"]
        jobs["dump/seek"] = partial(self.against_loop, "single", seek, "events-0")
        for name, options in DUMPS.items():
            jobs[f"dump/{name}"] = partial(self.against_loop, "bulk", ["dump", *options])
        jobs["dump/grep-beside-rg"] = self.against_ripgrep
        jobs["growth/dump-offset"] = partial(self.tenfold_partition, seek)
        jobs["growth/dump-tail"] = partial(self.tenfold_partition, ["dump", "--records", "--tail", "10"])
        jobs["dump-log/chatty"] = partial(self.against_dump_log, "chatty")
        jobs["dump-log/bulk"] = partial(self.against_dump_log, "bulk", "--print-data-log")
        for shape in ("bulk", "chatty", "wide"):
            jobs[f"recover/{shape}"] = partial(self.against_recovery, shape)
        for shape in ("wide", "bulk-tenth"):
            jobs[f"cluster/{shape}"] = partial(self.against_single_checks, shape)
        jobs["rescue"] = self.rescuing
        jobs["remote/save"] = self.saving_digest
        jobs["remote/check"] = self.checking_digests
        jobs["remote/export"] = self.exporting
        jobs["remote/repair"] = self.planning_with_export
        for shape in ("bulk", "single", "chatty", "zstd", "wide"):
            jobs[f"stats/{shape}"] = partial(self.counting, "stats", shape)
        jobs["producers/chatty"] = partial(self.counting, "producers", "chatty")
        for command, name in STATE_LOGS:
            jobs[f"{command}/{name}"] = partial(self.replaying, command, name)
        jobs["timeline/wide"] = lambda: self.against_check(["timeline"], self.data("wide"))
        jobs["timeline/metadata-long"] = lambda: self.against_check(
            ["timeline"], self.state_log("metadata-long") / "__cluster_metadata-0"
        )
        for name in ("healthy", "cluster", "damaged"):
            jobs[f"html/{name}"] = partial(self.in_browser, name)
        jobs["growth/data"] = partial(self.tenfold, "bulk-tenth", "bulk", "a tenth of the data")
        jobs["growth/partitions"] = partial(self.tenfold, "wide", "wide-tenfold", "a tenth of the partitions")
        jobs["growth/holes"] = self.tenfold_holes
        for name, build, count, unit in REPAIRS:
            jobs[f"growth/{name}"] = partial(self.tenfold_repair, build, count, unit)
        for shape in ("bulk", "single"):
            jobs[f"threads/{shape}"] = partial(self.by_threads, shape)
        for shape in ("bulk", "chatty"):
            jobs[f"kernel/{shape}"] = partial(self.against_crc32c_crate, shape)
        for suffix in archive_data.PACKERS:
            jobs[f"archive/{suffix}"] = partial(self.against_unpacking, "bulk", suffix)
        jobs["archive/wide"] = partial(self.against_unpacking, "wide", "tar.zst")
        jobs["growth/archive"] = self.tenfold_archive
        jobs["unmapped"] = self.without_mapping
        jobs["carve/image"] = self.carving_against_cat
        jobs["growth/carve"] = self.tenfold_image
        return jobs

    def data(self, shape: str) -> Path:
        return bench_data.log_dir(shape, self.divisor)

    def fresh_copy(self, shape: str) -> Path:
        shutil.rmtree(self.scratch)
        self.scratch.mkdir()
        return fixtures.copy(self.data(shape), self.scratch / "copy")

    def loops(self, root: Path, *options: str) -> list[Command]:
        loop = self.binary.parent / "examples" / "bare-loop"
        need(loop.is_file(), f"no {loop}: run `cargo build --release --example bare-loop`")
        return [[loop, way, root, *options] for way in ("pread", "mmap")]

    def against_loop(self, shape: str, args: list[str], target: str = "") -> Row:
        root = self.data(shape)
        ways = self.loops(root, *(arg for arg in args if arg == "--deep"))
        ours, copying, *loops = best([self.binary, *args, root / target], cat(root), *ways)
        to_loop, to_cat = ours.seconds / min(loops).seconds, ours.seconds / copying.seconds
        return Row(ours, f"{to_loop:.2f}x the bare loop, {to_cat:.2f}x `cat`")

    def against_ripgrep(self) -> Row:
        need(shutil.which("rg"), "this job needs ripgrep")
        root, pattern = self.data("bulk"), "sku-0417[0-9]{2}"
        ours, theirs = best([self.binary, "dump", "--grep", pattern, root], ["rg", "-a", "-c", pattern, root])
        return Row(ours, f"{ours.seconds / theirs.seconds:.2f}x `rg -a`")

    def tenfold_partition(self, args: list[str]) -> Row:
        less, more = best(*([self.binary, *args, self.data(shape)] for shape in ("single", "single-tenfold")))
        return growth(less, more, "a tenth of the partition")

    def counting(self, command: str, shape: str) -> Row:
        root = self.data(shape)
        ours, deep = best([self.binary, command, root], [self.binary, "check", "--deep", root])
        return Row(ours, f"{ours.seconds / deep.seconds:.2f}x `check --deep`")

    def state_log(self, name: str) -> Path:
        writer = self.binary.parent / "examples" / "large-state"
        need(writer.is_file(), f"no {writer}: run `cargo build --release --example large-state`")
        return bench_data.state_logs(writer, self.divisor) / name

    def against_check(self, args: list[str], root: Path, status: int = 0) -> Row:
        commands = ([self.binary, *args, root], [self.binary, "check", root])
        ours, checking = best(*commands, rounds=SLOW_ROUNDS, measure=partial(timed, status=status))
        return Row(ours, f"{ours.seconds / checking.seconds:.2f}x `check`")

    def in_browser(self, name: str) -> Row:
        """The report of 50,000 partitions: on one node, on each of three, or all damaged."""
        need(find_spec("playwright"), "this job needs the packages of conformance/page/requirements.txt")
        from conformance.page import browser, speed

        shutil.rmtree(self.scratch)
        self.scratch.mkdir()
        if name == "damaged":
            root = repair_data.partitions(self.scratch / "node", 50_000 // self.divisor)
        elif name == "cluster":
            root = cluster_data.replicated(self.data("wide-tenfold"), self.scratch / "cluster")
        else:
            root = self.data("wide-tenfold")
        cost, comparison = self.against_check(["check", "--format", "html"], root, status=int(name == "damaged"))
        report = browser.write_report(self.binary, root, ["."], self.scratch / "report.html")
        megabytes = report.stat().st_size / 1e6
        need(megabytes < 10, f"the page has {megabytes:.1f} MB")
        loading, slowest = speed.waits(report, "wide-77" if name == "damaged" else "events-77")
        return Row(cost, f"{comparison}. {megabytes:.1f} MB, ready in {loading:.2f} s, slowest action {slowest:.2f} s")

    def replaying(self, command: str, name: str) -> Row:
        root = self.state_log(name)
        replay = [self.binary, command, "--format", "json", root]
        ours, *loops = best(replay, *self.loops(root, "--deep"), rounds=SLOW_ROUNDS)
        return Row(ours, f"{ours.seconds / min(loops).seconds:.1f}x the bare loop")

    def against_crc32c_crate(self, shape: str) -> Row:
        root = self.data(shape)
        ours, *loops = best([self.binary, "check", root], *self.loops(root, "--crc32c-crate"))
        return Row(ours, f"{ours.seconds / min(loops).seconds:.2f}x the bare loop on the `crc32c` crate")

    def without_mapping(self) -> Row:
        """A rate limit rules out mapping, and this one is never reached."""
        check = [self.binary, "check", self.data("bulk")]
        mapped, unmapped = best(check, [*check, "--rate-limit", "1TiB"])
        return Row(unmapped, f"{unmapped.seconds / mapped.seconds:.2f}x `check/bulk`")

    def against_unpacking(self, shape: str, suffix: str) -> Row:
        with tempfile.TemporaryDirectory(dir=self.scratch) as directory:
            archive, unpacked = archive_data.pack(self.data(shape), suffix, Path(directory)), Path(directory, "out")
            ours, theirs = [], []
            for _ in range(SLOW_ROUNDS):
                unpacked.mkdir()
                os.sync()
                unpacking = timed(archive_data.unpacking(archive, unpacked))
                theirs.append(unpacking.seconds + timed([self.binary, "check", unpacked]).seconds)
                shutil.rmtree(unpacked)
                os.sync()
                ours.append(timed([self.binary, "check", archive]))
        return Row(min(ours), f"{min(ours).seconds / min(theirs):.2f}x unpacking it and `check`")

    def tenfold_archive(self) -> Row:
        with tempfile.TemporaryDirectory(dir=self.scratch) as directory:
            archives = [archive_data.pack(self.data(it), "tar.zst", Path(directory)) for it in ("bulk-tenth", "bulk")]
            less, more = best(*([self.binary, "check", archive] for archive in archives), rounds=SLOW_ROUNDS)
        return growth(less, more, "a tenth of the data")

    def from_cold_cache(self) -> Row:
        root = self.data("bulk")

        def from_disk(command: Command) -> Cost:
            for path in root.glob("*/*"):
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            return timed(command)

        os.sync()
        ours, copying = best([self.binary, "check", root], cat(root), rounds=SLOW_ROUNDS, measure=from_disk)
        return Row(ours, f"{ours.seconds / copying.seconds:.2f}x `cat`")

    def against_dump_log(self, shape: str, *options: str) -> Row:
        args = ["--files", ",".join(map(str, sorted(self.data(shape).glob("events-[01]/*.log")))), *options]
        [ours] = best([self.binary, "dump-log", *args])
        theirs = timed(kafka.java("org.apache.kafka.tools.DumpLogSegments", *args, jvm=TOOL_JVM))
        return Row(ours, f"{theirs.seconds / ours.seconds:.1f} times faster than `kafka-dump-log`")

    def against_recovery(self, shape: str) -> Row:
        def unrecovered() -> Path:
            root = self.fresh_copy(shape)
            (root / RECOVERY_POINT).write_bytes(b"")
            os.sync()
            return root

        loader = kafka.java("Recovery", unrecovered(), os.cpu_count(), jvm=("-Xmx2g",))
        theirs = float(subprocess.run(loader, check=True, stdout=subprocess.PIPE).stdout)
        command = [self.binary, "recover", "--apply", "--journal", self.scratch / "journal"]
        ours = min(timed([*command, unrecovered()]) for _ in range(SLOW_ROUNDS))
        need((self.scratch / "copy" / RECOVERY_POINT).stat().st_size, "the recovery point did not advance")
        return Row(ours, f"{theirs / ours.seconds:.1f} times faster than the broker's recovery")

    def cluster(self, shape: str) -> list[Path]:
        shutil.rmtree(self.scratch)
        root = cluster_data.replicated(self.data(shape), self.scratch)
        os.sync()
        return [root / f"n{number}" for number in cluster_data.NODES]

    def against_single_checks(self, shape: str) -> Row:
        nodes = self.cluster(shape)
        check = [self.binary, "check", "--strict"]
        together, *alone = best([*check, *nodes], *([*check, node] for node in nodes))
        time_ratio = together.seconds / sum(cost.seconds for cost in alone)
        memory_ratio = together.peak_mib / max(cost.peak_mib for cost in alone)
        return Row(together, f"{time_ratio:.2f}x the three single checks, {memory_ratio:.1f}x the memory of one")

    def rescuing(self) -> Row:
        """The metadata directory of a node with 50,000 partitions was formatted anew."""
        root, journal = self.fresh_copy("wide-tenfold"), self.scratch / "journal"
        server = Server.combined(self.scratch, [root], {"metadata.log.dir": self.scratch / "meta"})
        server.format("--ignore-formatted")
        os.sync()
        check, plan = ([self.binary, command, "--config", server.properties] for command in ("check", "rescue"))
        checking, planning = best(check, plan, rounds=SLOW_ROUNDS, measure=partial(timed, status=1))
        applying = timed([*plan, "--apply", "--journal", journal])
        timed([*check, "--gate"])
        to_plan, to_apply = (cost.seconds / checking.seconds for cost in (planning, applying))
        return Row(applying, f"{to_apply:.2f}x `check`, and {to_plan:.2f}x without `--apply` and its syncs")

    def save_digests(self, nodes: list[Path]) -> list[Path]:
        for node in nodes:
            timed([self.binary, "compare", "--save", node.with_suffix(".digest"), node])
        return [node.with_suffix(".digest") for node in nodes]

    def saving_digest(self) -> Row:
        node, digest = self.cluster("wide")[0], self.scratch / "digest"
        ours, check = best([self.binary, "compare", "--save", digest, node], [self.binary, "check", node])
        return Row(ours, f"{ours.seconds / check.seconds:.2f}x `check`, and {digest.stat().st_size >> 10:,} KiB")

    def checking_digests(self) -> Row:
        nodes, check = self.cluster("wide"), [self.binary, "check", "--strict"]
        ours, on_disks = best([*check, *self.save_digests(nodes)], [*check, *nodes])
        return Row(ours, f"{ours.seconds / on_disks.seconds:.2f}x `cluster/wide`")

    def planned_export(self) -> tuple[list[Path], list[Path], Command]:
        """Node 1 has lost the end of every partition. Gives the nodes, the others' digests, and the export command."""
        nodes = self.cluster("wide")
        for partition in nodes[0].glob("d1/events-*"):
            segment = max(partition.glob("*.log"))
            os.truncate(segment, segment.stat().st_size // 2)
        digests = self.save_digests(nodes[1:])
        plan = subprocess.run([self.binary, "repair", "--format=json", nodes[0], *digests], stdout=subprocess.PIPE)
        [export] = json.loads(plan.stdout)["plan"]["exports"]
        selections_and_paths = shlex.split(export["command"])[4:]
        return nodes, digests, [self.binary, "export", "--out", self.scratch / "export", *selections_and_paths]

    def exporting(self) -> Row:
        nodes, _, export = self.planned_export()
        ours, check = best(export, [self.binary, "check", nodes[1]], rounds=SLOW_ROUNDS)
        size_mib = (self.scratch / "export").stat().st_size >> 20
        return Row(ours, f"{ours.seconds / check.seconds:.2f}x `check`, and {size_mib:,} MiB")

    def planning_with_export(self) -> Row:
        nodes, digests, export = self.planned_export()
        timed(export)
        plans = ([self.binary, "repair", *given] for given in ([nodes[0], *digests, self.scratch / "export"], nodes))
        ours, on_disks = best(*plans, rounds=SLOW_ROUNDS, measure=partial(timed, status=1))
        return Row(ours, f"{ours.seconds / on_disks.seconds:.2f}x the plan from the three disks")

    def tenfold(self, small: str, large: str, baseline: str) -> Row:
        less, more = best(*([self.binary, "check", self.data(shape)] for shape in (small, large)), rounds=SLOW_ROUNDS)
        return growth(less, more, baseline)

    def carving(self, image: Path) -> Command:
        return [self.binary, "carve", image, "--out", self.scratch / "carved"]

    def timed_without_output(self, command: Command) -> Cost:
        shutil.rmtree(self.scratch / "carved", ignore_errors=True)
        return timed(command)

    def carving_against_cat(self) -> Row:
        image = disk_data.image(self.binary, self.divisor)
        ours, copying = best(self.carving(image), cat(image), measure=self.timed_without_output)
        return Row(ours, f"{ours.seconds / copying.seconds:.2f}x `cat`")

    def tenfold_image(self) -> Row:
        images = (disk_data.image(self.binary, divisor) for divisor in (10 * self.divisor, self.divisor))
        less, more = best(*map(self.carving, images), rounds=SLOW_ROUNDS, measure=self.timed_without_output)
        return growth(less, more, "a tenth of the image")

    def tenfold_holes(self) -> Row:
        def with_holes(count: int) -> Cost:
            root = self.fresh_copy("single")
            [segment] = root.glob("*/*.log")
            spacing = segment.stat().st_size // (count + 1)
            with segment.open("r+b") as file:
                for hole in range(1, count + 1):
                    os.pwrite(file.fileno(), bytes(SECTOR_BYTES), hole * spacing)
            os.sync()
            return min(timed([self.binary, "check", root], status=1) for _ in range(SLOW_ROUNDS))

        few = max(1, 1000 // self.divisor)
        return growth(with_holes(few), with_holes(10 * few), f"{few:,} holes, with {10 * few:,}")

    def tenfold_repair(self, build: Callable[[Path, int], Path], usual: int, unit: str) -> Row:
        """Only planning is timed. Applying costs what the disk's syncs cost."""

        def planning(count: int) -> Cost:
            shutil.rmtree(self.scratch)
            node = build(self.scratch / "node", count)
            command = [self.binary, "repair", "--allow-data-loss", "--last-copy", node / "d1", node / "d2"]
            return min(timed(command, status=1) for _ in range(SLOW_ROUNDS))

        few = max(1, usual // self.divisor)
        return growth(planning(few), planning(10 * few), f"{few:,} {unit}, with {10 * few:,}")

    def by_threads(self, shape: str) -> Row:
        cores = len(os.sched_getaffinity(0))
        counts = sorted({2**power for power in range(cores.bit_length())} | {cores})
        costs = best(*([self.binary, "check", "--threads", count, self.data(shape)] for count in counts))
        gains = [f"{costs[0].seconds / cost.seconds:.2f} on {count}" for count, cost in zip(counts, costs, strict=True)]
        return Row(costs[-1], f"speed by threads: {', '.join(gains)}")


def run(binary: Path, patterns: list[str], divisor: int) -> None:
    with tempfile.TemporaryDirectory(prefix="kafsck-bench-") as scratch:
        jobs = Bench(binary, divisor, Path(scratch)).jobs()
        names = select(jobs, patterns)
        print("| Job | Time | Compared | Peak memory |\n|---|---|---|---|", flush=True)
        for name in names:
            cost, comparison = jobs[name]()
            print(f"| `{name}` | {cost.seconds:.3f} s | {comparison} | {cost.peak_mib:.0f} MiB |", flush=True)
