extends: default
rules:
  document-start: disable
  line-length:
    max: 120
  truthy:
    # GitHub's workflows have a key named `on`.
    check-keys: false
