"""A whole stack's parts and exporters."""

from pydantic import SecretStr

from airm_connect.catalog.parts import GPU_OPERATOR
from airm_connect.config.fields import reveal
from airm_connect.config.models import StackConfig
from airm_connect.desired import agent, device_config, foundation, gpu, image_mirror, inference, scheduling
from airm_connect.desired.install import Install, namespace_of
from airm_connect.desired.metrics.pipeline import Exporters, ExporterSet
from airm_connect.manifests import Json, dig


def installs(config: StackConfig, *, device_config_only: bool = False) -> list[Install]:
    """Every part that is not `external`, each after those that it needs."""
    settings = config.components
    direct = agent.Direct(SecretStr(reveal(config.rabbitmq_username or "")), config.rabbitmq_password)
    every = [
        foundation.cert_manager(settings.cert_manager, config),
        foundation.external_secrets(settings.external_secrets, config),
        gpu.gpu_operator(
            settings.gpu_operator, config, config.cluster_name, config.gpu, device_config_only=device_config_only
        ),
        scheduling.kueue(settings.kueue),
        scheduling.kuberay(settings.kuberay),
        scheduling.appwrapper(settings.appwrapper),
        scheduling.kaiwo(settings.kaiwo),
        inference.gateway_api(settings.gateway_api),
        inference.kserve(settings.kserve),
        inference.aim_engine(settings.aim_engine, config, config.gpu),
        agent.agent(settings.agent, config.cluster_name, config.broker, agent.FromStore.of(config) or direct),
    ]
    return [image_mirror.apply(install, config) for install in every if not install.left_out]


def runtime_config(config: StackConfig, *, reused: bool = False) -> Json | None:
    """None where AIM Engine is left to someone else, or the stack's values have its chart make one."""
    settings = config.components.aim_engine
    if (settings.mode == "external" and not reused) or dig(settings.values, "clusterRuntimeConfig", "enable"):
        return None
    return inference.runtime_config(config.inference, config)


def exporters(config: StackConfig, theirs: tuple[ExporterSet, ...] = ()) -> Exporters:
    """`theirs` are the exporters of someone else's DeviceConfigs, where those take the place of ours."""
    settings = config.components.gpu_operator
    namespace = namespace_of(GPU_OPERATOR, settings)
    ours = device_config.device_configs(config.gpu, namespace, GPU_OPERATOR.version(settings.version))
    return Exporters(namespace, theirs or ExporterSet.of(ours))
