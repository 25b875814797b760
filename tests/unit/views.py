"""Cluster states, built by hand."""

from airm_connect.cluster.view import View


class Objects(dict):
    """Stands in for the API's single reads: what is at each path."""

    def items(self, path):
        return self.get(path, [])


def view(objects=None, **fields):
    namespaces = [{"metadata": {"name": "kube-system", "uid": "uid"}}]
    return View(**{"version": "v1.34.1", "namespaces": namespaces, "api": Objects(objects or {})} | fields)
