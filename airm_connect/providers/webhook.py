"""Waits until a webhook answers. Its pod is ready before the API server has been given the CA to trust it by."""

from pulumi import dynamic

from airm_connect.errors import ConnectError
from airm_connect.kube import waiting
from airm_connect.kube.comparison import Server
from airm_connect.kube.manifests import Json
from airm_connect.providers.base import RepeatableProvider
from airm_connect.providers.inputs import WebhookInputs


class WebhookProvider(RepeatableProvider):
    not_compared = ("timeoutSeconds",)

    def create(self, props: Json) -> dynamic.CreateResult:
        inputs = WebhookInputs.of(props)
        api, body = inputs.api(), inputs.body
        for _ in waiting.polls(inputs.timeout_seconds, pause=0.3):
            # Asked each time, since discovery may not list the kind yet.
            server = Server(api, api.served(), [body["metadata"].get("namespace")])
            if not (silence := server.create(body).unchecked):  # A refusal is an answer too.
                return dynamic.CreateResult("webhook", props)
        raise ConnectError(
            f"In {inputs.timeout_seconds} s the API server could not try a {body['kind']}: {silence}. "
            "Check that it can reach the webhook's pod; `airm-connect docs firewall` has the port."
        )
