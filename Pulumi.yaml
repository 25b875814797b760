name: airm-connect
description: Connect a Kubernetes cluster to AMD Resource Manager
runtime:
  name: python
  options:
    virtualenv: venv
config:
  # The default provider would follow kubectl's current context.
  pulumi:disable-default-providers: [kubernetes]
