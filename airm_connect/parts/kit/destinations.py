"""The ports on which cert-manager and ESO call out. The site's own issuers and stores decide those."""

import json
import re
from collections.abc import Collection

from airm_connect.kube import discovery
from airm_connect.kube.client.api import ApiError
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.flows import Flow

VAULT_PORT = 8200
# A policy sees GKE's metadata server after its redirect: on 987 and 988 or, with Dataplane V2, on 80 and 8080.
CLOUD_IDENTITY = Flow("out", "A cloud's metadata server, for workload identity", (80, 987, 988, 8080))


def ports_in(context: PreflightContext, key: str, crds: Collection[str], before: tuple[int, ...]) -> tuple[int, ...]:
    """Return the ports in the URLs of these CRDs' objects, or `before` while those cannot be read."""
    if not (context.config.policy.network_policies and context.decision(key).ours):
        return ()
    specs = []
    try:
        for resource in discovery.preferred(context.view.served):
            if f"{resource.plural}.{resource.group}" in crds:
                specs += [obj.get("spec") for obj in context.view.items(resource.path())]
    except ApiError:  # Their conversion webhook may be down, and this run the cure.
        return before
    ports = map(int, re.findall(r'://[^/"\s]*:(\d+)(?=[/"?])', json.dumps(specs)))
    return tuple(sorted({port for port in ports if 0 < port < 2**16}))
