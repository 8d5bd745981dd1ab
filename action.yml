name: kafsck
description: Check that Kafka log directories kept as fixtures are what a broker would accept
inputs:
  paths:
    description: Log directories, or directories above them, one on each line
    required: true
  ignore:
    description: Codes of findings to leave out, separated by commas
    default: ""
  expect:
    description: Codes that fixtures damaged on purpose must have, separated by commas
    default: ""
runs:
  using: composite
  steps:
    - name: Install kafsck
      shell: bash
      # The ref is empty for an action that is given by its path.
      env:
        KAFSCK_REPOSITORY: ${{ github.server_url }}/${{ github.action_repository }}
        KAFSCK_REF: ${{ github.action_ref }}
      run: |
        if [[ ! -x $RUNNER_TEMP/kafsck/bin/kafsck ]]; then
          bash "$GITHUB_ACTION_PATH/tools/install-for-action" "$RUNNER_TEMP/kafsck"
        fi
    - name: Check the log directories
      shell: bash
      # An input that is spliced into the script could run as code.
      env:
        KAFSCK_PATHS: ${{ inputs.paths }}
        KAFSCK_IGNORE: ${{ inputs.ignore }}
        KAFSCK_EXPECT: ${{ inputs.expect }}
      run: |
        arguments=(check --deep --strict --format github)
        if [[ $KAFSCK_IGNORE ]]; then arguments+=("--ignore=${KAFSCK_IGNORE//[[:space:]]/}"); fi
        if [[ $KAFSCK_EXPECT ]]; then arguments+=("--expect=${KAFSCK_EXPECT//[[:space:]]/}"); fi
        arguments+=(--)
        while read -r path; do
          if [[ $path ]]; then arguments+=("$path"); fi
        done <<<"$KAFSCK_PATHS"
        "$RUNNER_TEMP/kafsck/bin/kafsck" "${arguments[@]}"
