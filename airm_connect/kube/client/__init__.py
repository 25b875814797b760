"""A client for the Kubernetes API.

No library has all that preflight and the providers need: server-side apply with a dry run, lists of metadata alone,
`v1` exec plugins, and a refresh of OIDC tokens that does not spend a rotating token.
"""
