"""Whether the secret manager holds what the agent needs."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import SecretStr

from airm_connect.cluster.credentials import Credentials
from airm_connect.cluster.view import View
from airm_connect.config import fields
from airm_connect.config.secret_store import Aws, AwsKeys, SecretStore
from airm_connect.errors import ConfigError
from airm_connect.findings.finding import Finding
from airm_connect.kube.discovery import preferred
from airm_connect.kube.manifests import name_of
from airm_connect.parts import external_secrets

_SUBJECT = "secretStore"


def in_cluster(store: SecretStore, view: View, namespace: str, *, operator_is_ours: bool) -> Iterator[Finding]:
    served = {
        resource.kind: resource for resource in preferred(view.served) if resource.group == external_secrets.GROUP
    }
    if not (served or operator_is_ours):
        yield Finding(
            "stop",
            _SUBJECT,
            "It needs External Secrets Operator.",
            "Remove components.externalSecrets.mode.",
            code="secret-store-operator",
        )
    elif existing := store.existing:
        name = f"{namespace}/{existing.name}" if existing.kind == "SecretStore" else existing.name
        stores = view.items(served[existing.kind].path()) if existing.kind in served else []
        if not (live := next((found for found in stores if name_of(found) == name), None)):
            yield Finding(
                "stop",
                _SUBJECT,
                f"There is no {existing.kind} {name}.",
                "Create it, or correct secretStore.existing.",
                code="secret-store-missing",
            )
        elif external_secrets.ignores(view, live):
            yield Finding(
                "stop",
                _SUBJECT,
                f"{existing.kind} {name} is for the controller class {live['spec']['controller']}, which no ESO has.",
                "Remove the store's spec.controller, or name another store in secretStore.existing.",
                code="secret-store-class",
            )


def in_aws(store: SecretStore, aws: Aws, keys: AwsKeys) -> tuple[list[Finding], Credentials | None]:
    """Read the secret. Return what that shows and, if the agent can use them, its credentials."""
    text = _read(store, aws, keys)
    if isinstance(text, Finding):
        return [text], None
    where = f"{store.key} in {aws.region}"
    if faults := list(_faults(store, text)):
        fix = "Correct the secret."
        stops = [Finding("stop", _SUBJECT, f"{where} {fault}.", fix, code="remote-secret-invalid") for fault in faults]
        return stops, None
    content = dict(json.loads(text))
    found = Finding("ok", _SUBJECT, f"{where} has both fields.", code="remote-secret")
    return [found], Credentials(content[store.username_field], content[store.password_field])


def _read(store: SecretStore, aws: Aws, keys: AwsKeys) -> str | Finding:
    # Imported here, since most stacks never need it and it is slow.
    import botocore.session
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    where = f"{store.key} in {aws.region}"
    try:
        session = botocore.session.get_session()
        # Asking EC2's metadata address would stall every run elsewhere.
        session.get_component("credential_provider").remove("iam-role")
        key_id, key = fields.readable(keys.aws_access_key_id), fields.readable(keys.aws_secret_access_key)
        if key_id and key and not aws.role_arn:
            session.set_credentials(key_id, key)
        if session.get_credentials() is None:
            message = f"Not checked: there are no AWS credentials here to read {where}."
            return Finding("skip", _SUBJECT, message, code="remote-secret-unchecked")
        config = Config(connect_timeout=5, read_timeout=10, retries={"max_attempts": 1})
        client: Any = session.create_client("secretsmanager", aws.region, config=config)
        return str(client.get_secret_value(SecretId=store.key).get("SecretString", ""))
    except (BotoCoreError, ClientError) as error:
        code = error.response["Error"]["Code"] if isinstance(error, ClientError) else type(error).__name__
    if code == "ResourceNotFoundException":
        fix = "Create it, or correct secretStore.key. For another AWS account, turn off secretStore.aws.preflight."
        return Finding("stop", _SUBJECT, f"There is no secret {where}.", fix, code="remote-secret-missing")
    message, fix = f"{where} could not be checked ({code}).", "ESO may still be able to read it."
    return Finding("warn", _SUBJECT, message, fix, code="remote-secret-unchecked")


def _faults(store: SecretStore, text: str) -> Iterator[str]:
    try:
        content = dict(json.loads(text))
    except (TypeError, ValueError):
        yield "is not a JSON object"
        return
    for name, kind in ((store.username_field, fields.ClusterId), (store.password_field, fields.ClusterSecret)):
        value = content.get(name)
        if not isinstance(value, str):
            yield f"has no text field {name}"
            continue
        try:
            # ESO copies the value as it is, so what we would tidy in stack config is a fault here.
            if fields.reveal(fields.checked(name, kind, SecretStr(value))) != value:
                yield f"has stray spaces, quotes or upper case in its field {name}"
        except ConfigError as error:
            yield f"has a field {name} that {error.problems[0].message}"
