"""Every fault that `verify` and `prove` can name."""

from typing import NamedTuple

from airm_connect.findings.finding import Finding, Level

STATUS: dict[Level, str] = {"ok": "pass", "skip": "skip", "warn": "warn", "stop": "fail"}
"""The word that `verify` has for each level, since it stops nothing."""


class Kind(NamedTuple):
    level: Level
    meaning: str
    fix: str
    unconfirms: bool = False
    """Whether the finding means that a check could not be made, which fails `verify` unless it is waived."""
    waiver: str = ""
    """The name by which that check can be waived, if it can."""
    fix_for_export: str = ""


_EXPORT = "Export the stack, and see that Flux or Argo CD has applied it."
_REACH = (
    "Let NFD's worker run there. Ours follows gpu.tolerations, and the site's only its owner's worker.tolerations, "
    "nodeSelector and affinity. Label a node that has no AMD GPU feature.node.kubernetes.io/amd-gpu=false."
)


OF_VERIFY = {
    "cluster-unreadable": Kind(
        "stop", "The API server does not answer, or denies a read.", "Check the context and its rights."
    ),
    "check-incomplete": Kind(
        "stop", "A check timed out, or a read that it needs failed.", "Run it again, with a longer --timeout."
    ),
    "part-missing": Kind("stop", "No controller of a required part runs.", "Run `pulumi up`.", fix_for_export=_EXPORT),
    "release-failed": Kind(
        "stop", "Helm's last install or upgrade of a part did not finish.", "Run `pulumi up`.", fix_for_export=_EXPORT
    ),
    "api-missing": Kind(
        "stop",
        "A CRD is gone, so whatever watches it exits every few minutes.",
        "Run `pulumi up`.",
        fix_for_export=_EXPORT,
    ),
    "image-pull": Kind(
        "stop",
        "A node cannot pull an image.",
        "Check imageMirror, its login and the node's proxy. The image of `prove` takes `mirror --prove`.",
    ),
    "pod-down": Kind(
        "stop", "A Deployment has no available pod.", "See `kubectl describe` and `kubectl logs --previous` for it."
    ),
    "pod-missing": Kind(
        "stop",
        "A controller cannot create a pod, or the scheduler finds no node for it. For a spare pod, this is a warning.",
        "Change the quota, policy or other object that the finding names.",
    ),
    "restarts": Kind("warn", "A container restarted in the last 15 minutes.", "See `kubectl logs --previous`."),
    "certificate": Kind(
        "stop", "A webhook's Certificate is not issued, or has expired.", "See `kubectl describe certificate`."
    ),
    "webhook-down": Kind(
        "stop", "A webhook's Service has no ready pod.", "Check that the Service exists and selects its pod."
    ),
    "webhook-unreachable": Kind(
        "stop",
        "A webhook's pod is ready, and the API server cannot reach it.",
        "Open the way from the API server to the pod (`airm-connect docs firewall` has the port). Where the API server "
        "has no route to pods, run the webhook with hostNetwork.",
    ),
    "webhook-untrusted": Kind(
        "stop",
        "The API server does not trust a webhook's certificate.",
        "See the log of whatever writes the webhook's caBundle, such as cert-manager's cainjector. Then restart the "
        "webhook's pod.",
    ),
    "scoped": Kind(
        "stop",
        "A controller serves only some namespaces, and AIRM makes a new one for each project.",
        "Have its owner let it watch every namespace. For a part of this stack, change its values or patches.",
    ),
    "switched-off": Kind(
        "stop",
        "A part runs without a piece that AIRM needs.",
        "Have its owner undo that setting. For a part of this stack, change its values or patches.",
    ),
    "stores-off": Kind(
        "warn",
        "External Secrets Operator ignores one kind of store, so a project's secret that names such a one never syncs.",
        "Have its owner undo that setting, or have AIRM's projects use the other kind of store.",
    ),
    "approval": Kind(
        "warn",
        "cert-manager does not approve the self-signed Certificates of our webhooks by itself.",
        "Give an approver, such as approver-policy, a policy for the self-signed Issuers in those parts' namespaces. "
        "Or have cert-manager approve issuers.cert-manager.io/* again.",
    ),
    "job-unchecked": Kind(
        "warn",
        "Nothing could show whether a part does its job.",
        "Use a login with the role that `airm-connect rbac --for verify` prints, or one that may make dry runs.",
        unconfirms=True,
    ),
    "gpu-node-unseen": Kind(
        "stop", "NFD does not run on a node that seems to have GPUs, so the node gets no plugin.", _REACH
    ),
    "nodes-unseen": Kind("warn", "NFD does not run on a node, so nothing shows whether the node has GPUs.", _REACH),
    "queue-config": Kind(
        "stop",
        "KaiwoQueueConfig kaiwo is missing or failed, so AIRM's projects fail.",
        "See Kaiwo's log, and restart it.",
    ),
    "kaiwo-labels": Kind(
        "stop",
        "A node lacks a label by which Kaiwo counts GPUs, so no KaiwoJob or KaiwoService gets its GPUs.",
        "Restart the node's labeller, which labels only when it starts. It needs the flags -family and -product-name.",
    ),
    "kaiwo-family": Kind(
        "warn",
        "Kaiwo counts only Instinct GPUs, which have the family AI.",
        "To use these GPUs, submit Jobs or Deployments in place of KaiwoJobs and KaiwoServices.",
    ),
    "idle-source": Kind(
        "warn",
        "A project asks that its idle workloads be pre-empted, and Kaiwo has no source of GPU use.",
        "Set metrics.idlePreemption to true, with Kaiwo v0.2.1 or later.",
    ),
    "device-config": Kind(
        "stop",
        "There is no DeviceConfig, or the operator refuses it.",
        "Run `pulumi up` if it is gone, or `airm-connect repair` if it was edited. Otherwise correct what it reports.",
        fix_for_export=f"{_EXPORT} Otherwise correct what the DeviceConfig reports.",
    ),
    "node-assigned": Kind(
        "stop",
        "The operator still counts a node to another DeviceConfig, and so refuses this one whole.",
        "Make sure that the node matches one pool only. Then restart the operator: `kubectl rollout restart deployment "
        "-n kube-amd-gpu -l app.kubernetes.io/name=gpu-operator-charts`, in its own namespace if that differs.",
    ),
    "no-pool": Kind(
        "stop",
        "No DeviceConfig selects a GPU node.",
        "Label it for one of gpu.pools, or add its kind to gpu.nodes. AMD's images run only on linux/amd64.",
    ),
    "no-gpu-nodes": Kind(
        "warn", "No node is labelled as having an AMD GPU.", "Scale the pool up, or check NFD and gpu.tolerations."
    ),
    "gpus-missing": Kind(
        "stop",
        "A node offers fewer GPUs than its labels predict. While it offers some, this is a warning.",
        "Check its device plugin's pod and log, its driver and its kernel log.",
    ),
    "no-gpu-work": Kind(
        "stop",
        "The cluster has GPU nodes, and none of them can take GPU work.",
        "End the maintenance of a node, or repair one. `airm-connect nodes` has the next step for each.",
    ),
    "maintenance": Kind(
        "ok",
        "A node is cordoned, or tainted for work on it. The connection is judged by the other nodes.",
        "`airm-connect nodes NODE` prints the commands that put the node back, unless a controller is at work on it.",
    ),
    "node-unready": Kind(
        "warn",
        "A GPU node is not ready, and is not in maintenance.",
        "See `kubectl describe node NODE`, and the node's kubelet. Cordon a node that is meant to be down.",
    ),
    "gpu-idle": Kind(
        "warn",
        "A pod has held a GPU without using it. Only `nodes` reports this.",
        "Ask the pod's owner. With metrics.idlePreemption, a project can have Kaiwo end such work.",
    ),
    "gpu-unhealthy": Kind(
        "warn",
        "The exporter calls a GPU unhealthy. It gets no new pods, but keeps its present one, and AIRM still counts it.",
        "See the node's gpu_ecc_uncorrect_* metrics and its kernel log. If all its GPUs are named, see the exporter's "
        "log first: it says the same when it cannot read them.",
    ),
    "driver-failed": Kind(
        "warn",
        "A node's driver upgrade failed. The operator does not retry, and stops once maxUnavailable nodes have failed.",
        "Find the cause in the operator's log. With automatic upgrades on, `airm-connect nodes NODE` then prints the "
        "command that has the operator try again.",
    ),
    "driver-not-rebooted": Kind(
        "warn",
        "The operator could not start the pod that reboots a node after its driver upgrade, and goes on without it.",
        "Find the cause in the operator's log. Drain the node, as `airm-connect nodes NODE` says, and reboot it.",
    ),
    "driver-stalled": Kind(
        "warn",
        "A driver install or upgrade does not go on by itself. The operator passes over a cordoned or unready node.",
        "Uncordon or repair such a node. Otherwise see that the operator runs, with automatic upgrades on, and see "
        "KMM's build and worker pods beside it.",
    ),
    "driver-upgrading": Kind(
        "warn",
        "The operator is installing a node's driver, or the node waits for its turn to be upgraded.",
        "Wait. An install that has taken two hours is reported as `driver-stalled`.",
    ),
    "driver-outdated": Kind(
        "warn",
        "A node runs another driver version than its DeviceConfig names.",
        "Upgrade it by hand, as `airm-connect nodes NODE` says, or set gpu.driver.upgrade.automatic.",
    ),
    "partition-failed": Kind(
        "warn",
        "The config manager could not apply a node's partition profile. It may be retrying, for up to 30 minutes.",
        "Leave any amd-dcm taint on, and read the config manager's Events, as `airm-connect nodes NODE` says.",
    ),
    "partition-unapplied": Kind(
        "warn",
        "A node's GPUs are not as its partition profile says. The label `success` may be from an earlier profile.",
        "Partition the node again, with the commands that `airm-connect nodes NODE` prints.",
    ),
    "gpu-labels": Kind(
        "stop",
        "A node lacks amd.com/gpu.* labels that AIRM, Kaiwo and AIM Engine read.",
        "Check the node labeller's pod, and that the DeviceConfig turns it on.",
    ),
    "gpu-naming": Kind(
        "stop",
        "A node offers GPUs under a name that AIRM does not count, and the stack has not chosen that.",
        "Give the node's device plugin the resource naming strategy single. If the names are meant, set "
        "gpu.devicePlugin.resourceNamingStrategy to mixed in the stack, or in the node's pool.",
    ),
    "gpu-mixed": Kind(
        "warn",
        "The stack chose `mixed` for a node, so AIRM does not count that node's GPUs.",
        "For AIRM to count them, set resourceNamingStrategy to single.",
    ),
    "exporter-config": Kind(
        "stop",
        "The exporter's config.json is invalid or lacks what AIRM needs.",
        "Run `airm-connect repair`, or `pulumi up` if it is gone. For a reused operator, see `preflight`.",
        fix_for_export=f"{_EXPORT} For a reused operator, see `preflight`.",
    ),
    "name-mismatch": Kind(
        "stop",
        "The stack, the agent, the exporter and AIRM do not spell one cluster name.",
        "Give all the same name, to the letter.",
    ),
    "exporter-down": Kind(
        "stop", "A GPU node has no exporter that answers.", "Check its pod, the node's taints and its driver."
    ),
    "exporter-metrics": Kind(
        "stop", "An exporter does not serve the metrics or labels that AIRM queries.", "Restart it, and see its log."
    ),
    "attribution": Kind(
        "stop",
        "A pod holds a GPU, and no series names it or its workload.",
        "Set gpu.distribution or gpu.kubeletRoot, and restart the exporter.",
    ),
    "store-unset": Kind(
        "warn",
        "No query URL is known for the store, so the GPU metrics in it were not checked.",
        "Give the store's query URL, or pass --waive store.",
        unconfirms=True,
        waiver="store",
    ),
    "store-unreachable": Kind(
        "warn",
        "The store does not answer this machine, so the GPU metrics in it were not checked.",
        "Set metrics.queryUrl or --query-url to an address that this machine reaches, or pass --waive store.",
        unconfirms=True,
        waiver="store",
    ),
    "store-refuses": Kind(
        "stop",
        "The store answers, but not with a query's result.",
        "Check metrics.queryUrl, the tenant and the credentials.",
    ),
    "quota-metrics": Kind(
        "warn",
        "The store lacks AIRM's own quota metrics, so its quota charts are empty.",
        "Have AIRM's administrator scrape port 9009 of its API into this store.",
    ),
    "samples-stale": Kind("stop", "The store has no fresh samples from a node.", "See the forwarder's log."),
    "samples-doubled": Kind(
        "stop", "The store has a GPU more than once, so AIRM counts it twice.", "Stop one of the two scrapers."
    ),
    "samples-renamed": Kind(
        "stop",
        "Something on the way changes names or labels that AIRM queries.",
        "Have the forwarder honour labels, and add no prefix or suffix.",
    ),
    "alerts-blind": Kind(
        "warn",
        "The store lacks a metric of this cluster that an alert needs, so that alert cannot fire.",
        "Run `pulumi up`. For an exporter or a scraper that is not the stack's, `airm-connect docs metrics` says what "
        "to add.",
        fix_for_export=f"{_EXPORT} For someone else's exporter or scraper, see `airm-connect docs metrics`.",
    ),
    "heartbeat-probe": Kind(
        "warn",
        "The heartbeat probe does not run, or gets no heartbeat from the agent. Its alert cannot be trusted.",
        "See the log of Deployment airm-heartbeat-probe, and let it reach the agent's Service.",
    ),
    "broker-unreachable": Kind(
        "warn", "RabbitMQ does not answer this machine.", "Try from the cluster with --probe.", True
    ),
    "broker-certificate": Kind(
        "stop",
        "The broker's certificate is not trusted, or is for another name.",
        "Set rabbitmqTls.ca and rabbitmqTls.serverName.",
    ),
    "broker-password": Kind(
        "stop",
        "RabbitMQ refuses the cluster id or its secret.",
        "Restore the secret, or have the broker's administrator set another. AIRM's dialog would make a new cluster.",
    ),
    "broker-vhost": Kind(
        "stop",
        "A vhost is missing, or closed to this cluster id.",
        "Ask AIRM's administrator whether the cluster still exists there.",
    ),
    "broker-queue": Kind(
        "stop",
        "The queue airm_common is missing, or is not the quorum queue that the agent declares.",
        "Have AIRM's administrator delete that queue if it exists, and restart AIRM's API, which creates it.",
    ),
    "tunnel-down": Kind(
        "stop",
        "The agent's TLS sidecar cannot reach the broker.",
        "Check the broker, the firewall and rabbitmqHost. For a failed handshake, check rabbitmqTls.",
    ),
    "agent-log": Kind(
        "stop",
        "The agent logs that it cannot connect to the broker.",
        "Correct what the evidence names, and then restart the agent.",
    ),
    "agent-publisher": Kind(
        "stop",
        "The agent lost its connection to the broker, and has published nothing since.",
        "Restart the agent, since some versions never reconnect.",
    ),
    "agent-command": Kind(
        "warn",
        "The agent could not carry out a command of AIRM's, and the broker stops delivering it after 21 tries.",
        "Correct what the evidence names, and repeat the action in AIRM.",
    ),
    "log-short": Kind(
        "warn", "The agent's log has just been rotated, and holds no heartbeat yet.", "Run it again in a minute.", True
    ),
    "heartbeat": Kind(
        "stop",
        "The agent has sent no heartbeat for five minutes, so AIRM calls the cluster unhealthy.",
        "Check CronJob agent-heartbeat-agent, and the logs of its pods.",
    ),
    "probe": Kind(
        "stop",
        "A pod cannot open a connection to the broker or the store.",
        "Open the firewall, and check the cluster's DNS.",
    ),
    "proxy": Kind(
        "stop",
        "A pod that calls out lacks the stack's proxy variables.",
        "Run `pulumi up`, or `airm-connect repair` if they were removed by hand. For a reused part, ask its owner.",
        fix_for_export=f"{_EXPORT} For a reused part, ask its owner.",
    ),
    "drift": Kind(
        "warn", "An object was edited or deleted since it was installed.", "Run the command in the evidence."
    ),
    "pending": Kind(
        "warn",
        "The stack's config has changes that have not been applied.",
        "See them with `airm-connect diff`. `pulumi up` would make them.",
        fix_for_export="See them with `airm-connect diff`. The next export would make them.",
    ),
    "airm-unset": Kind(
        "warn",
        "No URL is known for AIRM's API, so AIRM was not asked about the cluster.",
        "Set airm.url and a login, or pass --airm-url with a token in AIRM_TOKEN, or pass --waive airm.",
        unconfirms=True,
        waiver="airm",
    ),
    "airm-unreachable": Kind(
        "warn",
        "AIRM's API does not answer this machine, or refuses the token.",
        "Do as the evidence says, or pass --waive airm. --airm-url and AIRM_TOKEN override the stack's keys.",
        unconfirms=True,
        waiver="airm",
    ),
    "airm-status": Kind(
        "stop",
        "AIRM has had no heartbeat in five minutes.",
        "Check that the agent's broker is this AIRM's, and the nodes' clocks.",
    ),
    "airm-unknown": Kind(
        "stop",
        "AIRM has no record with the agent's cluster id.",
        "Check AIRM's URL. If the record was deleted, register again.",
    ),
    "airm-name-taken": Kind(
        "stop",
        "Another record holds the cluster's name, so AIRM drops its heartbeats.",
        "Choose another clusterName, or delete the other record in AIRM.",
    ),
    "airm-metrics": Kind(
        "stop", "AIRM finds no GPU metrics for the cluster.", "Have its administrator check PROMETHEUS_URL."
    ),
}

_VERIFY = "Run `airm-connect verify`, and correct what it finds"
OF_PROVE = {
    "no-room": Kind(
        "warn",
        "No GPU or no quota is free, so nothing was submitted. `verify --smoke-test` says this too.",
        "Run it again when a GPU is free. Until then, `prove --workload` can follow a job that runs.",
        True,
    ),
    "airm-refuses": Kind(
        "stop",
        "AIRM does not take the project or the job.",
        "Do as the evidence says. If AIRM calls the cluster unhealthy, `airm-connect verify` says why.",
    ),
    "job-refused": Kind(
        "stop", "The API server does not admit the Job.", "Change the policy, quota or webhook that the evidence names."
    ),
    "not-delivered": Kind(
        "stop",
        "AIRM has taken a project or a job, and the cluster has not made it.",
        f"{_VERIFY} for the agent and Kaiwo.",
    ),
    "no-project": Kind(
        "stop",
        "The workload is outside every project's namespace, so AIRM ignores it.",
        "Submit it through AIRM, or create it in a project's namespace.",
    ),
    "unlabelled": Kind(
        "stop",
        "The agent's webhook has not given the workload or its pod AIRM's ids.",
        f"{_VERIFY} for the agent. Then create the workload again.",
    ),
    "no-queue": Kind(
        "stop",
        "The project has no queue in Kueue, or one that admits nothing.",
        f"{_VERIFY} for Kueue and Kaiwo. If it finds nothing, save the project's quota in AIRM again, which "
        "rewrites the queues.",
    ),
    "not-admitted": Kind(
        "stop",
        "Kueue has not admitted the workload, and not for lack of quota.",
        f"{_VERIFY} for Kueue. If it finds nothing, see Kueue's log.",
    ),
    "over-quota": Kind(
        "stop",
        "The workload waits, since neither its project nor the cohort has the quota for it.",
        "Wait for other jobs to end, have it ask for less, or raise the project's quota in AIRM.",
    ),
    "queue-bypassed": Kind(
        "stop",
        "The workload runs without the consent of its project's queue, so its quota does not hold.",
        f"{_VERIFY} for Kueue. The namespace needs the label kueue-managed=true, and a LocalQueue that leads "
        "to the ClusterQueue of its own name.",
    ),
    "evicted": Kind(
        "warn",
        "Kueue has taken the workload's quota back, usually for the project that had lent it.",
        "Run it again when a GPU is free. A job within its own project's quota is not evicted for another project.",
        True,
    ),
    "wrong-scheduler": Kind(
        "stop",
        "A pod does not go to Kaiwo's scheduler.",
        f"Take schedulerName and nodeName out of the workload. If it has neither: {_VERIFY.lower()} for the agent.",
    ),
    "unschedulable": Kind(
        "stop",
        "The scheduler finds no node for a pod.",
        "Give the pod what the scheduler misses: room on a node, a toleration, a node label or a volume.",
    ),
    "scheduler-silent": Kind(
        "stop",
        "Kaiwo's scheduler has not looked at a pod.",
        "See that Deployment kaiwo-scheduler in kube-system has a pod, and see that pod's log.",
    ),
    "slow-pull": Kind(
        "warn", "A node is still pulling the image. Nothing has failed.", "Run it again, with a longer --wait.", True
    ),
    "not-started": Kind(
        "stop",
        "A container does not start, or keeps crashing.",
        "Correct what the evidence names. The node's kubelet has more in its log.",
    ),
    "not-computed": Kind(
        "stop",
        "The container printed no result, whatever its exit status.",
        "If it finds or runs no GPU, check the node's driver, or pass an --image whose ROCm suits that driver and GPU.",
    ),
    "wrong-result": Kind(
        "stop",
        "The GPU's result is wrong.",
        "Cordon the node, and see its gpu_ecc_uncorrect_* metrics and its kernel log.",
    ),
    "not-stored": Kind(
        "stop",
        "The exporter serves the workload's series, and the store does not have them.",
        f"{_VERIFY} for forwarding and the store.",
    ),
    "not-seen": Kind(
        "stop",
        "AIRM does not list the workload as running in its project.",
        "If its airm.silogen.ai labels were copied from another workload, create it again without them. Otherwise "
        f"{_VERIFY.lower()} for the agent, and restart the agent, which then reports every workload.",
    ),
    "partition-unseen": Kind(
        "warn",
        "The pod has a GPU's second or later partition, for which AIRM has no metrics.",
        "Prove it on a node whose GPUs are whole, with --node, or pass --waive airm.",
        True,
        "airm",
    ),
    "left-behind": Kind(
        "stop",
        "Something that a proof made has not gone.",
        f"{_VERIFY} for the agent and Kueue, whose finalizers hold a Job. The next `prove` removes the rest.",
    ),
    "job-ended": Kind(
        "warn",
        "The workload ended or was deleted before its GPU use could be checked.",
        "Run it again, on a workload that is running.",
        True,
    ),
    "interrupted": Kind("warn", "The run was interrupted.", "Run it again.", True),
    "stage-unchecked": Kind(
        "warn",
        "A request that the stage needs has failed.",
        "Correct what the evidence names. If a right is missing, `airm-connect rbac --for prove` prints the role.",
        True,
    ),
}
KINDS = OF_VERIFY | OF_PROVE


def fault(code: str, evidence: str, follows: tuple[str, ...] = ()) -> Finding:
    """Return the catalogue's finding for a code. Whoever runs the check fills in the subject."""
    kind = KINDS[code]
    return Finding(kind.level, "", evidence, kind.fix, code=code, follows=follows, fix_for_export=kind.fix_for_export)


def passed(evidence: str) -> Finding:
    return Finding("ok", "", evidence, code="pass")


def skipped(reason: str, follows: tuple[str, ...] = ()) -> Finding:
    return Finding("skip", "", reason, code="skip", follows=follows)
