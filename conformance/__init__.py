"""Compares kafsck with real Kafka. See docs/conformance.md."""
