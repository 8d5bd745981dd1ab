"""One module for each subcommand of conformance/run."""
