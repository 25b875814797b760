"""External Secrets Operator, while its pod runs: AWS Secrets Manager with keys, at an endpoint on loopback."""

import base64
import json
from typing import Any
from urllib.parse import urlsplit

import botocore.session
from botocore.exceptions import BotoCoreError, ClientError

from airm_connect.config.fields import is_loopback
from airm_connect.kube import discovery
from airm_connect.kube.manifests import Json, dig, manifest
from airm_connect.sandbox.simulator.world import World, path


def reconcile(world: World) -> None:
    endpoint = _endpoint(world)
    if not is_loopback(urlsplit(endpoint).hostname or ""):
        return
    kinds = {resource.kind: resource for resource in discovery.preferred(world.api.served())}
    if "ExternalSecret" not in kinds:
        return
    for external in world.api.items(kinds["ExternalSecret"].path()):
        name, namespace = external["metadata"]["name"], external["metadata"]["namespace"]
        store = world.api.get(kinds["SecretStore"].path(external["spec"]["secretStoreRef"]["name"], namespace))
        condition = {"type": "Ready", "status": "True", "reason": "SecretSynced", "message": "secret synced"}
        try:
            _sync(world, external, dig(store, "spec", "provider", "aws") or {}, endpoint)
        except (BotoCoreError, ClientError, KeyError):
            condition |= {
                "status": "False",
                "reason": "SecretSyncedError",
                "message": "could not get secret data from provider",
            }
        if dig(external, "status", "conditions") != [condition]:
            world.api.patch(
                kinds["ExternalSecret"].path(name, namespace) + "/status", {"status": {"conditions": [condition]}}
            )


def _endpoint(world: World) -> str:
    for pod in world.running("external-secrets"):
        for variable in pod["spec"]["containers"][0].get("env", ()):
            if variable["name"] == "AWS_SECRETSMANAGER_ENDPOINT":
                return str(variable["value"])
    return ""


def _sync(world: World, external: Json, aws: Json, endpoint: str) -> None:
    metadata, target = external["metadata"], external["spec"]["target"]["name"]

    def key(name: str) -> str:
        reference = aws["auth"]["secretRef"][name]
        holder = world.api.request("GET", path("secrets", reference["name"], metadata["namespace"]))
        return base64.b64decode(holder["data"][reference["key"]]).decode()

    client: Any = botocore.session.get_session().create_client(
        "secretsmanager",
        aws["region"],
        endpoint_url=endpoint,
        aws_access_key_id=key("accessKeyIDSecretRef"),
        aws_secret_access_key=key("secretAccessKeySecretRef"),
    )
    data = {}
    for entry in external["spec"]["data"]:
        remote = json.loads(client.get_secret_value(SecretId=entry["remoteRef"]["key"])["SecretString"])
        data[entry["secretKey"]] = remote[entry["remoteRef"]["property"]]
    secret = manifest("v1", "Secret", target, stringData=data)
    secret["metadata"]["ownerReferences"] = [
        {
            "apiVersion": external["apiVersion"],
            "kind": "ExternalSecret",
            "name": metadata["name"],
            "uid": metadata["uid"],
        }
    ]
    world.api.apply(path("secrets", target, metadata["namespace"]), secret, manager="external-secrets")
