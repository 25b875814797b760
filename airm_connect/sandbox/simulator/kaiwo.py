"""Kaiwo's controller, which makes its KaiwoQueueConfig when it starts."""

from airm_connect.manifests import manifest
from airm_connect.sandbox.simulator.world import World

_started: set[str] = set()


def reconcile(world: World) -> None:
    for uid in {pod["metadata"]["uid"] for pod in world.running("kaiwo-operator")} - _started:
        queues = manifest("kaiwo.silogen.ai/v1alpha1", "KaiwoQueueConfig", "kaiwo", spec={})
        world.api.apply("/apis/kaiwo.silogen.ai/v1alpha1/kaiwoqueueconfigs/kaiwo", queues, manager="kaiwo")
        _started.add(uid)
