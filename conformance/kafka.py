"""Real Kafka releases from Maven, and the Java programs that use them."""

import functools
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("KAFKA_LAB_CACHE", Path.home() / ".cache" / "kafka-lab"))
# The release of all clients and tools, and of the brokers unless a target names another.
RELEASE = "4.4.0"
QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmn128m", "-Xmx1g")


def is_before(release: str, other: str) -> bool:
    return [*map(int, release.split("."))] < [*map(int, other.split("."))]


def jars(release: str = RELEASE) -> str:
    """The classpath of one release, fetched on first use."""
    directory = CACHE / release
    if not directory.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            staging = Path(scratch, "jars")
            options = [f"-Dkafka={release}", "-Dscala=2.13", f"-DoutputDirectory={staging}"]
            maven = ["mvn", "-q", "-B", "-f", str(HERE / "pom.xml"), "dependency:copy-dependencies", *options]
            subprocess.run(maven, check=True, stdout=2)
            for rival_logger in [*staging.glob("slf4j-log4j12*"), *staging.glob("slf4j-reload4j*")]:
                rival_logger.unlink()
            staging.rename(directory)
    return f"{directory}/*"


@functools.cache
def program_jar(name: str, release: str = RELEASE) -> Path:
    """Compiles one program of java/. Each is built alone, since some use classes that older releases lack."""
    sources = HERE / "java"
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources.glob("*.java")))).hexdigest()
    jar = CACHE / "programs" / f"{release}-{name}-{digest[:12]}.jar"
    if not jar.exists():
        jar.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            classes, staging = f"{scratch}/classes", Path(scratch, "program.jar")
            options = ["-nowarn", "-proc:none", "-encoding", "UTF-8", "-cp", jars(release), "-sourcepath", str(sources)]
            subprocess.run(["javac", *options, "-d", classes, sources / f"{name}.java"], check=True)
            subprocess.run(["jar", "--create", "--file", staging, "-C", classes, "."], check=True)
            staging.rename(jar)
    return jar


def java(
    main: str, *args: object, release: str = RELEASE, level: str = "error", jvm: tuple[str, ...] = QUICK_JVM
) -> list[str]:
    """The command that runs a class of Kafka's or, if `main` names no package, a program of java/."""
    classpath = jars(release) if "." in main else f"{program_jar(main, release)}:{jars(release)}"
    return ["java", *jvm, f"-Dorg.slf4j.simpleLogger.defaultLogLevel={level}", "-cp", classpath, main, *map(str, args)]


def output_of(main: str, *args: object, release: str = RELEASE) -> str:
    command = java(main, *args, release=release)
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout
