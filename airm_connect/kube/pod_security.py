"""The levels of Kubernetes' Pod Security Standards."""

from typing import Literal, get_args

from airm_connect.kube.manifests import Json, dig

PodSecurity = Literal["restricted", "baseline", "privileged"]
LEVELS: tuple[PodSecurity, ...] = get_args(PodSecurity)

_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_SYSCTLS = (
    *("kernel.shm_rmid_forced", "net.ipv4.ip_local_", "net.ipv4.ip_unprivileged_port_start"),
    *("net.ipv4.ping_group_range", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_keepalive_", "net.ipv4.tcp_fin_timeout"),
)
_SELINUX_TYPES = ("", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")


def loosest(*levels: PodSecurity | None) -> PodSecurity:
    return max(filter(None, levels), key=LEVELS.index, default="restricted")


def label(needed: PodSecurity, default: PodSecurity) -> PodSecurity | None:
    """Return a namespace's label, which must never refuse a pod that the cluster's default level would admit."""
    return needed if needed == "privileged" or LEVELS.index(needed) > LEVELS.index(default) else None


def exceeds_baseline(template: Json) -> bool:
    """Tell whether only the level `privileged` admits a pod."""
    spec = template["spec"]
    containers = [*spec["containers"], *(spec.get("initContainers") or ())]
    annotations = dig(template, "metadata", "annotations") or {}
    return (
        any(spec.get(key) for key in ("hostNetwork", "hostPID", "hostIPC"))
        or any(volume.get("hostPath") for volume in spec.get("volumes") or ())
        or any(map(_reaches_host, containers))
        or any(_is_unconfined(holder.get("securityContext") or {}) for holder in (spec, *containers))
        or any("apparmor.security" in key and value == "unconfined" for key, value in annotations.items())
    )


def _reaches_host(container: Json) -> bool:
    actions = [container.get(f"{kind}Probe") for kind in ("startup", "liveness", "readiness")]
    actions += (container.get("lifecycle") or {}).values()
    names_host = any(dig(action, "httpGet", "host") or dig(action, "tcpSocket", "host") for action in actions)
    return names_host or any(port.get("hostPort") for port in container.get("ports") or ())


def _is_unconfined(context: Json) -> bool:
    selinux = context.get("seLinuxOptions") or {}
    return bool(
        context.get("privileged")
        or context.get("procMount") == "Unmasked"
        or not _CAPABILITIES.issuperset(dig(context, "capabilities", "add") or ())
        or "Unconfined" in (dig(context, "seccompProfile", "type"), dig(context, "appArmorProfile", "type"))
        or any(not sysctl["name"].startswith(_SYSCTLS) for sysctl in context.get("sysctls") or ())
        or selinux.get("type", "") not in _SELINUX_TYPES
        or selinux.get("user")
        or selinux.get("role")
    )
