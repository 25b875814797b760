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
      - id: list
        run: |
          stacks=$(venv/bin/airm-connect fleet matrix)
          echo "stacks=$stacks" >>"$GITHUB_OUTPUT"

  drift:
    needs: stacks
    if: needs.stacks.outputs.all != '[]'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    environment: airm-drift  # It holds the secrets, for the default branch alone. See `airm-connect docs fleets`.
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.all) }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: ./.github/actions/set-up
      - name: Look for drift
        env:
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
          KUBECONFIG_CONTENT: ${{ secrets.KUBECONFIG }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          PULUMI_STACK: ${{ matrix.stack }}
        run: |
          (umask 077 && printenv KUBECONFIG_CONTENT >"$KUBECONFIG")
          # What is in the cluster but not as installed; then what is merged but not applied.
          # A runner need not reach the store or AIRM. Where it does, a fault there still fails the job.
          venv/bin/airm-connect verify --fail-on-drift --waive store,airm --wait 90
          pulumi preview --stack "$PULUMI_STACK" --expect-no-changes --non-interactive
