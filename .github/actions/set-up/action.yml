name: Set up airm-connect
description: Installs Pulumi, Helm and the project's Python environment.
runs:
  using: composite
  steps:
    # No cache: a run that nobody approved could fill it for a later one that has the secrets.
    - uses: actions/setup-python@v6
      with: {python-version: "3.11"}
    - uses: azure/setup-helm@v5
      with: {version: v3.19.0}
    - uses: pulumi/actions@v7
    - shell: bash
      run: python -m venv venv && venv/bin/pip install --quiet -r requirements.txt
