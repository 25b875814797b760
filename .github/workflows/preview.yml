# Previews your stacks on every pull request. docs/ci.md lists the variables and secrets to set.
name: Preview

on: pull_request

permissions:
  contents: read

jobs:
  preview:
    if: vars.STACKS != '' && !github.event.pull_request.head.repo.fork
    runs-on: ubuntu-latest
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(vars.STACKS) }}
    env:
      PULUMI_STACK: ${{ matrix.stack }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - uses: azure/setup-helm@v4
        with:
          version: v3.19.0
      - uses: pulumi/actions@v6
      - name: Preview
        env:
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
          KUBECONFIG_CONTENT: ${{ secrets.KUBECONFIG }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: |
          (umask 077 && printenv KUBECONFIG_CONTENT >"$KUBECONFIG")
          pulumi preview --stack "$PULUMI_STACK" --diff --non-interactive
