"""Holds kafsck against real Kafka. See docs/conformance.md."""
