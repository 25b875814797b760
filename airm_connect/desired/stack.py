"""A whole stack's parts."""

from pydantic import SecretStr

from airm_connect.config.fields import reveal
from airm_connect.config.models import StackConfig
from airm_connect.desired import agent, foundation, gpu, image_mirror, inference, scheduling
from airm_connect.desired.install import Install


def installs(config: StackConfig, *, device_config_only: bool = False) -> list[Install]:
    """Every part that is not `external`, each after those that it needs."""
    settings = config.components
    username = SecretStr(reveal(config.rabbitmq_username or ""))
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
        inference.aim_engine(settings.aim_engine),
        agent.agent(settings.agent, config.cluster_name, config.broker, username, config.rabbitmq_password),
    ]
    return [image_mirror.apply(install, config) for install in every if not install.left_out]
