# yaml-language-server: $schema=docs/stack.schema.json
# An example stack. docs/reference/config.md lists every key.
config:
  # The kubeconfig context of the cluster to connect.
  kubernetes:context: gpu-dev

  # What AMD Resource Manager (AIRM) calls the cluster. Unique across AIRM, ignoring case.
  airm-connect:clusterName: gpu-dev

  # AIRM's RabbitMQ broker, as the cluster's pods reach it. With amqp:// the agent's password is sent unencrypted.
  airm-connect:rabbitmqHost: amqps://rabbitmq.airm.example.com

  # The credentials are what AIRM's "Connect a cluster" dialog shows. Add them encrypted:
  #   pulumi config set --secret rabbitmqUsername    (cluster-id)
  #   pulumi config set --secret rabbitmqPassword    (cluster-secret)

  # The store that AIRM reads GPU metrics from.
  airm-connect:metrics:
    remoteWriteUrl: https://metrics.airm.example.com/api/v1/write
    queryUrl: https://metrics.airm.example.com

  # Leave a part to whoever runs it already, or pin its version:
  # airm-connect:components:
  #   certManager: {mode: external}
  #   gpuOperator: {version: v1.5.1}
