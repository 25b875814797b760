"""Trust in servers, as Go programs have it."""

import ssl
import tempfile


def context(authority: str | None = None, identity: str = "") -> ssl.SSLContext:
    """Trust the system's CAs, or only `authority`. `identity` is a client's certificate and key. Both are PEM."""
    trusting = ssl.create_default_context(cadata=authority or None)
    # From 3.13 Python refuses a CA without a key usage, which MicroK8s and older EKS clusters have.
    trusting.verify_flags = trusting.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if identity:
        with tempfile.NamedTemporaryFile("w") as file:  # Python loads a certificate only from a file.
            print(identity, file=file, flush=True)
            trusting.load_cert_chain(file.name)
    return trusting
