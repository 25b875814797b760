"""Release 0.3.0 put a `Vacancy` before each component that was used alone."""

from airm_connect.providers.base import ClusterProvider


class VacancyProvider(ClusterProvider):
    """Lets Pulumi open those states, which name this class, and delete the resource."""
