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
      # GitHub allows 256 matrix jobs in a run, so beyond 100 stacks each job takes several.
      - id: list
        run: |
          stacks=$(venv/bin/airm-connect fleet matrix --since "$BASE" --jobs 100)
          echo "stacks=$stacks" >>"$GITHUB_OUTPUT"

  # For everyone, without approval. So this job gets no secret, and no token that can write.
  validate:
    needs: stacks
    if: needs.stacks.outputs.touched != '[]'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        stacks: ${{ fromJSON(needs.stacks.outputs.touched) }}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: ./.github/actions/set-up
      - name: Validate the config, and show the objects that change
        env:
          STACKS: ${{ matrix.stacks }}
        run: |
          read -ra stacks <<<"$STACKS"
          for stack in "${stacks[@]}"; do
            timeout -k 1m 20m venv/bin/airm-connect fleet review reviews --since "$BASE" --stack "$stack" --no-esc ||
              { echo "::error::Stack $stack failed."; status=1; }
          done
          venv/bin/airm-connect fleet comment reviews --since "$BASE" "${stacks[@]/#/--stack=}" >>"$GITHUB_STEP_SUMMARY"
          exit "${status:-0}"

  # This job runs the pull request's code with the secrets, so it waits for a reviewer of the environment that holds
  # them. GitHub gives a fork no secrets, even then.
  review:
    needs: stacks
    if: needs.stacks.outputs.touched != '[]' && !github.event.pull_request.head.repo.fork
    runs-on: ubuntu-latest
    environment: airm-preview
    strategy:
      fail-fast: false
      matrix:
        stacks: ${{ fromJSON(needs.stacks.outputs.touched) }}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: ./.github/actions/set-up
      - name: Show the objects that change, and preview
        timeout-minutes: 340  # Before GitHub ends the job, so that the finished reviews are still uploaded.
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
          flags=(--since "$BASE")
          if grep -q . "$KUBECONFIG"; then flags+=(--preview); fi
          for stack in $STACKS; do
            timeout -k 1m 20m venv/bin/airm-connect fleet review reviews "${flags[@]}" --stack "$stack" ||
              { echo "::error::Stack $stack failed."; status=1; }
          done
          exit "${status:-0}"
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: reviews-${{ strategy.job-index }}
          path: reviews
          overwrite: true

  summary:
    needs: review
    if: ${{ !cancelled() && needs.review.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: ./.github/actions/set-up
      - uses: actions/download-artifact@v5
        with: {pattern: reviews-*, path: reviews, merge-multiple: true}
      - name: Write one comment for all the stacks
        run: |
          venv/bin/airm-connect fleet comment reviews --since "$BASE" >comment.md
          echo "[The run]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID)" >>comment.md
          cat comment.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v5
        with: {name: comment, path: comment.md, overwrite: true}

  # This job may write, so it runs none of the pull request's code.
  comment:
    needs: summary
    if: ${{ !cancelled() && needs.summary.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v5
        with: {name: comment}
      - env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: gh pr comment "$PULL_REQUEST" --body-file comment.md
