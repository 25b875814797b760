"""The proxy, as environment variables."""

from pydantic import SecretStr

from airm_connect.config.models import Site


def environment(site: Site) -> dict[str, str | SecretStr]:
    """In both letter cases: Go prefers the upper, and apt and wget read only the lower."""
    variables = {"HTTP_PROXY": site.http_proxy, "HTTPS_PROXY": site.https_proxy, "NO_PROXY": site.no_proxy}
    return {spell(name): value for spell in (str.upper, str.lower) for name, value in variables.items() if value}
