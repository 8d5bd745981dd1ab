- id: kafsck
  name: kafsck
  description: Check that Kafka log directories kept as fixtures are what a broker would accept
  # pip builds it with maturin, which keeps to Cargo.lock.
  language: python
  entry: kafsck check --deep --strict
  # Paths and options, such as [--expect=torn-tail, fixtures/torn].
  args: [fixtures]
  # Files are compared with each other, and a commit that only deletes one would run no hook.
  pass_filenames: false
  always_run: true
