"""Schema Registry formats and the recipes for dump. See docs/conformance.md."""
