"""Advice as it holds for a cluster that Flux or Argo CD manages, where no Pulumi command applies."""

import re

_IN_OTHER_WORDS = {
    r"Run `(pulumi up|airm-connect repair)`[^.]*": "Export the stack, and see that Flux or Argo CD has applied it",
    r"run `pulumi up`": "have an export applied",
    r"`pulumi up` tries each part's before it installs that part": "A refusal will show in Flux or Argo CD",
    r"`pulumi up` needs the role that `airm-connect rbac --for up` prints": "An export does not need them",
    r"`pulumi up`": "The next export",
    r"pulumi config set accept (\S+) --stack \S+": r"# Under `config` in the stack's file:\nairm-connect:accept: \1",
    r"Run `pulumi config set --secret airmClientSecret`, or set": "Set",
}


def reworded(advice: str) -> str:
    for pattern, replacement in _IN_OTHER_WORDS.items():
        advice = re.sub(pattern, replacement, advice)
    return advice
