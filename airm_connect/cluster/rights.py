"""What a login may do."""

from itertools import product
from typing import NamedTuple

from airm_connect.kube.client.api import Api

READ = "get list"


class Right(NamedTuple):
    """The right to one verb on one resource, in every namespace."""

    verb: str
    group: str
    resource: str

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}.{self.group}".removesuffix(".")

    def granted(self, api: Api) -> bool:
        resource, _, subresource = self.resource.partition("/")
        attributes = {"verb": self.verb, "group": self.group, "resource": resource, "subresource": subresource}
        review = {"spec": {"resourceAttributes": attributes}}
        answer = api.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
        return bool(answer["status"]["allowed"])


def to(verbs: str, group: str, resources: str) -> set[Right]:
    return {Right(verb, group, resource) for verb, resource in product(verbs.split(), resources.split())}
