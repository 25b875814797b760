# Every night, fails for each stack whose cluster is not as it was installed.
name: Drift

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  stacks:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      all: ${{ steps.list.outputs.stacks }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: ./.github/actions/set-up
      # GitHub allows 256 matrix jobs in a run, so beyond 100 stacks each job takes several.
      - id: list
        run: |
          stacks=$(venv/bin/airm-connect fleet matrix --jobs 100)
          echo "stacks=$stacks" >>"$GITHUB_OUTPUT"

  drift:
    needs: stacks
    if: needs.stacks.outputs.all != '[]'
    runs-on: ubuntu-latest
    environment: airm-drift  # It holds the secrets, for the default branch alone. See `airm-connect docs fleets`.
    strategy:
      fail-fast: false
      matrix:
        stacks: ${{ fromJSON(needs.stacks.outputs.all) }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: ./.github/actions/set-up
      - name: Look for drift
        env:
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
          KUBECONFIG_CONTENT: ${{ secrets.KUBECONFIG }}
          KUBECONFIG_PASSPHRASE: ${{ secrets.KUBECONFIG_PASSPHRASE }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          STACKS: ${{ matrix.stacks }}
        run: |
          (umask 077 && printenv KUBECONFIG_CONTENT >"$KUBECONFIG")
          if [ -n "$KUBECONFIG_PASSPHRASE" ]; then
            gpg --batch --passphrase-fd 0 --decrypt .github/kubeconfig.gpg <<<"$KUBECONFIG_PASSPHRASE" >"$KUBECONFIG"
          fi
          failed() {
            echo "::error::Stack $stack failed $1."
            echo "- Stack \`$stack\` failed $1." >>"$GITHUB_STEP_SUMMARY"
            status=1
          }
          for stack in $STACKS; do
            # What is in the cluster but not as installed; then what is merged but not applied.
            # A runner need not reach the store or AIRM. Where it does, a fault there still fails the job.
            timeout -k 1m 10m venv/bin/airm-connect verify --stack "$stack" --fail-on-drift --waive store,airm --wait 90 ||
              failed "verify"
            timeout -k 1m 10m pulumi preview --stack "$stack" --expect-no-changes --non-interactive ||
              failed "the preview that expects no change"
          done
          exit "${status:-0}"
