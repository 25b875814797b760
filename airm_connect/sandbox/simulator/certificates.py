"""cert-manager's controller and CA injector, each only while its pod runs."""

import base64

from airm_connect.kube.manifests import manifest
from airm_connect.sandbox.simulator.world import World, path


def reconcile(world: World) -> None:
    if world.running("cert-manager-cainjector"):
        _inject(world)
    if world.running("cert-manager-controller"):
        _issue(world)


def _issue(world: World) -> None:
    for certificate in world.all("certificates"):
        namespace, name = certificate["metadata"]["namespace"], certificate["spec"]["secretName"]
        if not world.find("secrets", name, namespace):
            pem = world.authority.issue(f"{name}.{namespace}").read_text()
            data = {"tls.crt": pem, "tls.key": pem, "ca.crt": world.authority.certificate.read_text()}
            world.api.apply(path("secrets", name, namespace), manifest("v1", "Secret", name, stringData=data))
        if not certificate.get("status"):
            ready = {"conditions": [{"type": "Ready", "status": "True"}]}
            world.patch("certificates", certificate, {"status": ready}, "/status")


def _inject(world: World) -> None:
    bundle = base64.b64encode(world.authority.certificate.read_bytes()).decode()
    for kind in ("mutatingwebhookconfigurations", "validatingwebhookconfigurations"):
        for config in world.all(kind):
            annotations = config["metadata"].get("annotations", {}).keys()
            wanted = annotations & {"cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret"}
            if wanted and any(hook["clientConfig"].get("caBundle") != bundle for hook in config["webhooks"]):
                hooks = [
                    hook | {"clientConfig": hook["clientConfig"] | {"caBundle": bundle}} for hook in config["webhooks"]
                ]
                world.patch(kind, config, {"webhooks": hooks})
