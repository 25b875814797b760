# The stand-in charts, by file name without version. standins.py builds them from this table.
# RELEASE is the Helm release's name.
# A string in <<...>> is a Helm expression. An entry exists only if its `if` holds, and only `in` those versions.
#   crds:      group -> Kind, or "Kind Cluster". The first of `served` is the storage version.
#   workloads: `webhook` gives the Service in front of it, `certificate` has cert-manager issue its Secret, and `role`
#              gives it a service account with every verb on those resources.
#              `mutates` gives a mutating webhook's path for each resource, and `bound to` names existing ClusterRoles.
#              A `hook` is a Job, and `placement` holds its pod's nodeSelector and affinity.
#   other versions: beside the qualified ones, for the tests of upgrades.

cert-manager:
  values:
    crds: {enabled: false, keep: true}
    extraEnv: []
    image: {repository: quay.io/jetstack/cert-manager-controller}
    startupapicheck: {image: {repository: quay.io/jetstack/cert-manager-startupapicheck}}
  crds:
    - group: cert-manager.io
      served: [v1]
      kinds: [Certificate, Issuer, ClusterIssuer Cluster]
      if: .Values.crds.enabled
      annotations: {helm.sh/resource-policy: keep}
  workloads:
    - name: cert-manager
      app: cert-manager
      repository: .Values.image.repository
      image: quay.io/jetstack/cert-manager-controller:VERSION
      env: <<.Values.extraEnv>>
      placement: &linux {nodeSelector: {kubernetes.io/os: linux}}
      role: {name: cert-manager-controller-certificates, rules: {cert-manager.io: certificates/status issuers/status}}
    - {name: cert-manager-cainjector, app: cainjector, image: "quay.io/jetstack/cert-manager-cainjector:VERSION", placement: *linux}
    - name: cert-manager-webhook
      app: webhook
      placement: *linux
      image: quay.io/jetstack/cert-manager-webhook:VERSION
      webhook:
        name: cert-manager-webhook
        service: cert-manager-webhook
        covers: {cert-manager.io: {resources: ["*"]}}
    - name: cert-manager-startupapicheck
      hook: post-install
      repository: .Values.startupapicheck.image.repository
      image: quay.io/jetstack/cert-manager-startupapicheck:VERSION
external-secrets:
  values:
    crds: {annotations: {}}
    extraEnv: []
    extraObjects: []
    global: &unplaced {nodeSelector: {}, affinity: {}}
    image: &eso-repository {repository: oci.external-secrets.io/external-secrets/external-secrets}
    webhook: {image: *eso-repository}
  crds:
    - &eso
      group: external-secrets.io
      served: [v1beta1]
      in: [0.15.1]
      kinds: [ExternalSecret, SecretStore, ClusterSecretStore Cluster]
      annotations: <<.Values.crds.annotations>>
    - {<<: *eso, served: [v1], unserved: [v1beta1], in: [0.19.2]}
  workloads:
    - name: external-secrets
      app: external-secrets
      repository: .Values.image.repository
      image: &eso-image oci.external-secrets.io/external-secrets/external-secrets:VERSION
      env: <<.Values.extraEnv>>
      placement: &eso-placement {nodeSelector: <<.Values.global.nodeSelector>>, affinity: <<.Values.global.affinity>>}
    - name: external-secrets-webhook
      app: external-secrets-webhook
      repository: .Values.webhook.image.repository
      image: *eso-image
      args: [webhook]
      placement: *eso-placement
      webhook:
        name: externalsecret-validate
        service: external-secrets-webhook
        covers: {external-secrets.io: {resources: [externalsecrets]}}

gpu-operator-charts:
  values:
    crds: {defaultCR: {install: true}}
    global: {proxy: {env: {}}}
    controllerManager:
      manager: {image: {repository: docker.io/rocm/gpu-operator}}
      nodeSelector: {}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}}
    kmm: {enabled: true}
    node-feature-discovery: {enabled: true, worker: {tolerations: []}}
  crds:
    - {group: amd.com, served: [v1alpha1], kinds: [DeviceConfig], untemplated: true}
    - {group: amd.com, served: [v1alpha1], kinds: [RemediationWorkflowStatus], untemplated: true, in: [v1.5.1]}
    - {group: nfd.k8s-sigs.io, served: [v1alpha1], kinds: [NodeFeatureRule Cluster], untemplated: true}
    - {group: kmm.sigs.x-k8s.io, served: [v1beta1], kinds: [Module, NodeModulesConfig Cluster], untemplated: true}
  workloads:
    - name: amd-gpu-operator-gpu-operator-charts-controller-manager
      app: gpu-operator-charts
      repository: .Values.controllerManager.manager.image.repository
      image: &gpu-image docker.io/rocm/gpu-operator:VERSION
      placement: {nodeSelector: <<.Values.controllerManager.nodeSelector>>, affinity: <<.Values.controllerManager.affinity>>}
    - name: amd-gpu-operator-kmm-controller
      app: kmm
      if: .Values.kmm.enabled
      image: docker.io/rocm/kernel-module-management-operator:VERSION
      envFrom: .Values.global.proxy.env
    - name: amd-gpu-operator-kmm-webhook-server
      app: kmm
      if: .Values.kmm.enabled
      image: docker.io/rocm/kernel-module-management-webhook-server:VERSION
      certificate: amd-gpu-operator-kmm-serving-cert
      envFrom: .Values.global.proxy.env
    - name: amd-gpu-operator-node-feature-discovery-master
      app: node-feature-discovery
      if: &nfd (index .Values "node-feature-discovery").enabled
      image: &nfd-image registry.k8s.io/nfd/node-feature-discovery:v0.16.1
    - name: amd-gpu-operator-node-feature-discovery-worker
      app: node-feature-discovery
      kind: DaemonSet
      if: *nfd
      image: *nfd-image
      tolerations: <<(index .Values "node-feature-discovery").worker.tolerations>>
    - {name: pre-upgrade-check, hook: "pre-upgrade,pre-rollback", image: *gpu-image, repository: .Values.controllerManager.manager.image.repository, placement: {affinity: <<.Values.controllerManager.affinity>>}}
    - {name: delete-leftover-deviceconfigs, hook: pre-delete, image: *gpu-image}
    - {name: delete-custom-resource-definitions, hook: post-delete, image: *gpu-image}
  objects:
    - apiVersion: amd.com/v1alpha1
      kind: DeviceConfig
      if: .Values.crds.defaultCR.install
      metadata: {name: default, annotations: {helm.sh/resource-policy: keep}}
      spec:
        selector: {feature.node.kubernetes.io/amd-gpu: "true"}
        driver: {enable: false}
        commonConfig: {initContainerImage: "busybox:1.36"}
        devicePlugin:
          devicePluginImage: rocm/k8s-device-plugin:latest
          enableNodeLabeller: true
          nodeLabellerImage: rocm/k8s-device-plugin:labeller-latest
        metricsExporter: {enable: true, image: "docker.io/rocm/device-metrics-exporter:VERSION"}

kueue:
  other versions: [0.14.0]
  values: {managerConfig: {controllerManagerConfigYaml: "integrations: {frameworks: [batch/job]}"}}
  crds:
    - group: kueue.x-k8s.io
      served: [v1beta1]
      kinds: [AdmissionCheck Cluster, ClusterQueue Cluster, LocalQueue, ResourceFlavor Cluster, Workload, WorkloadPriorityClass Cluster]
    - {group: kueue.x-k8s.io, served: [v1alpha1], kinds: [Topology Cluster], in: [0.13.3]}
    - {group: kueue.x-k8s.io, served: [v1beta1], kinds: [Topology Cluster], in: [0.14.0]}
  workloads:
    - name: kueue-controller-manager
      app: kueue
      image: registry.k8s.io/kueue/kueue:VERSION
      configMap: kueue-manager-config
      secret: kueue-webhook-server-cert
      role:
        name: kueue-manager-role
        binding: kueue-manager-rolebinding
        rules:
          "": events limitranges namespaces nodes pods pods/finalizers pods/status podtemplates secrets
          admissionregistration.k8s.io: mutatingwebhookconfigurations validatingwebhookconfigurations
          apps: deployments replicasets statefulsets
          batch: jobs jobs/finalizers jobs/status
          kueue.x-k8s.io: "*"
          node.k8s.io: runtimeclasses
          ray.io: rayclusters rayjobs
          scheduling.k8s.io: priorityclasses
          workload.codeflare.dev: appwrappers
      mutates:
        name: kueue-mutating-webhook-configuration
        service: kueue-webhook-service
        covers:
          batch: {resources: [jobs], path: /mutate-batch-v1-job, operations: [CREATE], namespaces: &managed <<(fromYaml .Values.managerConfig.controllerManagerConfigYaml).managedJobsNamespaceSelector>>}
      webhook:
        name: kueue-validating-webhook-configuration
        service: kueue-webhook-service
        covers:
          batch: {resources: [jobs], path: /validate-batch-v1-job, namespaces: *managed}
          kueue.x-k8s.io: {resources: [resourceflavors], path: /validate-kueue-x-k8s-io-v1beta1-resourceflavor}
  objects:
    - {apiVersion: v1, kind: Secret, metadata: {name: kueue-webhook-server-cert}}
    - apiVersion: v1
      kind: Service
      metadata: {name: kueue-visibility-server}
      spec: {selector: {app: kueue-controller-manager}, ports: [{port: 443, targetPort: 8082}]}
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: kueue-manager-config}
      data: {controller_manager_config.yaml: <<.Values.managerConfig.controllerManagerConfigYaml>>}
    - apiVersion: apiregistration.k8s.io/v1
      kind: APIService
      metadata: {name: v1beta1.visibility.kueue.x-k8s.io}
      spec:
        {group: visibility.kueue.x-k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100,
         insecureSkipTLSVerify: true, service: {name: kueue-visibility-server, namespace: <<.Release.Namespace>>}}

kuberay-operator:
  values: *unplaced
  crds:
    - {group: ray.io, served: [v1], kinds: [RayCluster, RayJob, RayService], untemplated: true}
  workloads:
    - {name: kuberay-operator, app: kuberay-operator, image: "quay.io/kuberay/operator:VERSION", placement: {nodeSelector: <<.Values.nodeSelector>>, affinity: <<.Values.affinity>>}}

appwrapper:
  crds:
    - {group: workload.codeflare.dev, served: [v1beta2], kinds: [AppWrapper]}
  workloads:
    - {name: appwrapper-controller-manager, namespace: appwrapper-system, app: appwrapper, image: "quay.io/ibm/appwrapper:VERSION", placement: *linux}

kaiwo-crds-chart:
  other versions: [v0.2.0-rc12]
  crds:
    - {group: kaiwo.silogen.ai, served: [v1alpha1], kinds: [GpuWorkload, KaiwoJob, KaiwoService, KaiwoQueueConfig Cluster]}
    - group: config.kaiwo.silogen.ai
      served: [v1alpha1]
      kinds: [KaiwoConfig Cluster]
      defaults: {defaultClusterQueueName: kaiwo, defaultClusterQueueCohortName: kaiwo, defaultTopologyName: default-topology}

kaiwo-operator-chart:
  other versions: [v0.2.0-rc12]
  values in v0.2.1:
    gpuPreemption:
      enabled: true
      metricsEndpoint: http://lgtm-stack.otel-lgtm-stack.svc.cluster.local:9090/federate?match[]=gpu_gfx_activity
      pollingInterval: 5s
  workloads:
    - &kaiwo
      name: kaiwo-controller-manager
      in: [v0.2.0-rc12]
      app: kaiwo
      image: ghcr.io/silogen/kaiwo-operator:VERSION
      role:
        name: manager-role
        binding: manager-rolebinding
        rules:
          "": configmaps events namespaces nodes persistentvolumeclaims pods secrets services
          apps: deployments replicasets statefulsets
          batch: jobs
          config.kaiwo.silogen.ai: kaiwoconfigs
          coordination.k8s.io: leases
          kaiwo.silogen.ai: >-
            gpuworkloads gpuworkloads/status gpuworkloads/finalizers
            kaiwojobs kaiwojobs/status kaiwoservices kaiwoservices/status kaiwoqueueconfigs
            kaiwoqueueconfigs/status kaiwoqueueconfigs/finalizers
          kueue.x-k8s.io: clusterqueues localqueues resourceflavors topologies workloadpriorityclasses workloads
          ray.io: rayclusters rayjobs rayservices
          workload.codeflare.dev: appwrappers
    - <<: *kaiwo
      name: kaiwo-kaiwo-operator-chart-controller-manager
      in: [v0.2.1]
      env:
        - {name: GPU_PREEMPTION_ENABLED, value: <<.Values.gpuPreemption.enabled | toString>>}
        - {name: GPU_PREEMPTION_METRICS_ENDPOINT, value: <<.Values.gpuPreemption.metricsEndpoint>>}
        - {name: GPU_PREEMPTION_POLLING_INTERVAL, value: <<.Values.gpuPreemption.pollingInterval>>}
    - name: kaiwo-scheduler
      namespace: kube-system
      image: registry.k8s.io/kube-scheduler:v1.32.0
      configMap: kaiwo-scheduler-config
      bound to:
        kaiwo-scheduler-as-kube-scheduler: system:kube-scheduler
        kaiwo-scheduler-as-volume-scheduler: system:volume-scheduler
  objects:
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: kaiwo-scheduler-config, namespace: kube-system}
      data:
        kaiwo-scheduler-config.yaml: >-
          {apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{schedulerName: kaiwo-scheduler}]}

gateway-api:
  crds:
    - group: gateway.networking.k8s.io
      served: [v1]
      kinds: [HTTPRoute, Gateway]
      annotations: {api-approved.kubernetes.io: "unapproved, a stand-in", gateway.networking.k8s.io/bundle-version: VERSION}

kserve-crd:
  crds:
    - {group: serving.kserve.io, served: [v1beta1], kinds: [InferenceService]}
    - {group: serving.kserve.io, served: [v1alpha1], kinds: [ClusterServingRuntime Cluster]}

kserve:
  values:
    kserve:
      controller: {deploymentMode: Knative, gateway: {disableIngressCreation: false}}
      inferenceservice: {resources: {limits: {cpu: "1", memory: 2Gi}}}
  workloads:
    - name: kserve-controller-manager
      app: kserve-controller-manager
      image: kserve/kserve-controller:VERSION
      certificate: serving-cert
      webhook:
        name: inferenceservice.serving.kserve.io
        service: kserve-webhook-server-service
        covers: {serving.kserve.io: {resources: [inferenceservices]}}
  objects:
    - {apiVersion: serving.kserve.io/v1alpha1, kind: ClusterServingRuntime, metadata: {name: kserve-mlserver}, spec: {}}
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: inferenceservice-config}
      data:
        deploy: <<dict "defaultDeploymentMode" .Values.kserve.controller.deploymentMode | toJson>>
        ingress: <<.Values.kserve.controller.gateway | toJson>>
        inferenceService: <<dict "resource" (dict "cpuLimit" .Values.kserve.inferenceservice.resources.limits.cpu) | toJson>>

aim-engine-crds-chart:
  other versions: [0.2.2]
  crds:
    - {group: aim.eai.amd.com, served: [v1alpha1], kinds: [AIMService, AIMClusterRuntimeConfig Cluster]}

aim-engine-chart:
  other versions: [0.2.2]
  values: {manager: {env: []}}
  values in 0.2.5:
    scaleFromZero: {gatewayMetricsCollector: {enable: true}}
    acceleratorDetector: {gpu: {enable: true, tolerations: []}, cpu: {enable: true}}
  workloads:
    - &aim {name: aim-engine-controller-manager, in: [0.2.2], app: aim-engine, image: "amdenterpriseai/aim-engine:VERSION"}
    - {<<: *aim, in: [0.2.5], env: <<.Values.manager.env>>}
    - name: aim-engine-aim-engine-chart-accelerator-detector-gpu
      kind: DaemonSet
      in: [0.2.5]
      if: .Values.acceleratorDetector.gpu.enable
      image: docker.io/amdenterpriseai/aim-base:0.12
      tolerations: <<.Values.acceleratorDetector.gpu.tolerations | default (list (dict "operator" "Exists"))>>
    - name: aim-engine-aim-engine-chart-accelerator-detector-cpu
      kind: DaemonSet
      in: [0.2.5]
      if: .Values.acceleratorDetector.cpu.enable
      image: docker.io/amdenterpriseai/aim-epyc-base:0.11
      tolerations: [{operator: Exists}]
  objects:
    - apiVersion: opentelemetry.io/v1beta1
      kind: OpenTelemetryCollector
      metadata: {name: aim-engine-kgateway-metrics}
      in: [0.2.5]
      if: .Values.scaleFromZero.gatewayMetricsCollector.enable

airm-agent-chart:
  values: {airm: {agent: {clusterName: demo-cluster, rabbitmq: {host: "", port: 5672, userSecretName: airm-rabbitmq-common-vhost-user}}}}
  workloads:
    - name: RELEASE-agent
      image: &agent-image amdenterpriseai/airm-agent:VERSION
      env:
        - {name: KUBE_CLUSTER_NAME, value: <<.Values.airm.agent.clusterName | toString>>}
        - {name: RABBITMQ_HOST, value: <<.Values.airm.agent.rabbitmq.host>>}
        - {name: RABBITMQ_PORT, value: <<.Values.airm.agent.rabbitmq.port | toString>>}
        - {name: RABBITMQ_USER, valueFrom: {secretKeyRef: {name: &secret <<.Values.airm.agent.rabbitmq.userSecretName>>, key: username}}}
        - {name: RABBITMQ_PASSWORD, valueFrom: {secretKeyRef: {name: *secret, key: password}}}
    - name: RELEASE-agent-webhook
      image: *agent-image
      certificate: RELEASE-agent-webhook-cert
      mutates:
        name: RELEASE-agent-webhooks
        service: RELEASE-agent-webhook
        covers:
          batch: {resources: [jobs], path: /mutate-job, namespaces: &projects {matchExpressions: [{key: airm.silogen.ai/project-id, operator: Exists}]}}
          "": {resources: [pods], path: /mutate-pod, namespaces: *projects}
  objects:
    - apiVersion: v1
      kind: Service
      metadata: {name: RELEASE-agent}
      spec: {selector: {app: RELEASE-agent}, ports: [{name: http, port: 8000, targetPort: 8000}]}
    - apiVersion: batch/v1
      kind: CronJob
      metadata: {name: agent-heartbeat-agent}
      spec:
        schedule: "* * * * *"
        suspend: false
        jobTemplate:
          spec:
            template:
              spec:
                restartPolicy: Never
                initContainers:
                  - name: check-agent-is-ready
                    image: busybox:1.37.0
                    env: [{name: ENDPOINT_URL_TO_CHECK, value: <<printf "agent-agent.%s.svc.cluster.local" .Release.Namespace>>}]
                containers: [{name: curl, image: "curlimages/curl:8.16.0"}]
