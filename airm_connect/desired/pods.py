"""Small pieces of a pod spec."""

from collections.abc import Mapping

from airm_connect.manifests import Json


def literal(text: str) -> str:
    """Kubernetes expands $(NAME) and $$ in a container's arguments and variables."""
    return text.replace("$", "$$")


def env(variables: Mapping[str, object]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in variables.items()]
