# Reviews each stack that a pull request touches. `airm-connect docs fleets` lists the environments and secrets to set.
name: Preview

on: pull_request

permissions:
  contents: read

concurrency:
  group: preview-${{ github.event.number }}
  cancel-in-progress: true

env:
  BASE: ${{ github.event.pull_request.base.sha }}

jobs:
  stacks:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      touched: ${{ steps.list.outputs.stacks }}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: ./.github/actions/set-up
      - id: list
        run: |
          stacks=$(venv/bin/airm-connect fleet matrix --since "$BASE")
          echo "stacks=$stacks" >>"$GITHUB_OUTPUT"

  # For everyone, without approval. So this job gets no secret, and no token that can write.
  validate:
    needs: stacks
    if: needs.stacks.outputs.touched != '[]'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.touched) }}
    env:
      PULUMI_STACK: ${{ matrix.stack }}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: ./.github/actions/set-up
      - name: Validate the config, and show the objects that change
        run: |
          echo "## Stack $PULUMI_STACK" >summary.md
          readable=$(venv/bin/airm-connect fleet matrix --stack "$PULUMI_STACK" --no-esc)
          if [ "$readable" = "[]" ]; then
            echo "Not validated: only an approved run can read this stack's ESC environment." >>summary.md
          else
            venv/bin/airm-connect render --diff "$BASE" --markdown >>summary.md
          fi
          head -c 1000000 summary.md >>"$GITHUB_STEP_SUMMARY"

  # This job runs the pull request's code with the secrets, so it waits for a reviewer of the environment that holds
  # them. GitHub gives a fork no secrets, even then.
  review:
    needs: stacks
    if: needs.stacks.outputs.touched != '[]' && !github.event.pull_request.head.repo.fork
    runs-on: ubuntu-latest
    timeout-minutes: 20
    environment: airm-preview
    permissions:
      contents: read
      pull-requests: write
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.touched) }}
    env:
      PULUMI_STACK: ${{ matrix.stack }}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: ./.github/actions/set-up
      - name: Validate the config, and show the objects that change
        env:  # Only a stack with an ESC environment needs these.
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
        run: |
          echo "## Stack $PULUMI_STACK" >summary.md
          venv/bin/airm-connect render --diff "$BASE" --markdown >>summary.md
      - name: Preview
        env:
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
          KUBECONFIG_CONTENT: ${{ secrets.KUBECONFIG }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: |
          if [ -z "$KUBECONFIG_CONTENT" ]; then
            echo "No preview: this run has no cluster credentials." >>summary.md
            exit
          fi
          (umask 077 && printenv KUBECONFIG_CONTENT >"$KUBECONFIG")
          pulumi preview --stack "$PULUMI_STACK" --diff --non-interactive --color never >preview.txt 2>&1 || status=$?
          cat preview.txt
          { printf '\n### pulumi preview\n\n'; sed 's/^/    /' preview.txt; } >>summary.md
          exit "${status:-0}"
      - name: Post the summary
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          head -c 1000000 summary.md >>"$GITHUB_STEP_SUMMARY"
          if [ -n "$PULL_REQUEST" ]; then
            head -c 60000 summary.md | gh pr comment "$PULL_REQUEST" --body-file -
          fi
