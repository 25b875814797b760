"""Dynamic providers, for what Pulumi's Kubernetes provider cannot do.

State holds each provider pickled by its module and class name. Never move or rename one, give it no
instance state, and let it read the properties that every earlier release stored.
"""
