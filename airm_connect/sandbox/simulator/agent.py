"""The AIRM agent, while its pod runs."""

from airm_connect.sandbox.simulator.world import World

_FINALIZER = "airm.silogen.ai/namespace-finalizer"


def reconcile(world: World) -> None:
    if not [pod for pod in world.running("airm-agent") if "RABBITMQ_HOST" in str(pod["spec"])]:
        return
    for namespace in world.all("namespaces"):
        metadata = namespace["metadata"]
        held, wanted = metadata.get("finalizers", []), "deletionTimestamp" not in metadata
        if wanted != (_FINALIZER in held):
            finalizers = [*held, _FINALIZER] if wanted else [name for name in held if name != _FINALIZER]
            world.patch(
                "namespaces",
                namespace,
                {"metadata": {"finalizers": finalizers, "resourceVersion": metadata["resourceVersion"]}},
            )
