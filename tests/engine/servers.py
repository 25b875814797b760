"""Real servers on loopback."""

from contextlib import contextmanager

from airm_connect.kube import manifests

REGISTRY_PASSWORD = "mirror-hunter2"
_REGISTRY_LOGIN = "mirror:$2b$04$Eoqjjx42u9ZVMyBD5nJqY.Hfy27GhA3GOV4lvvMNtwV/qZ.n/O2Ia\n"

# Go sends no request for localhost or 127.0.0.1 through a proxy. It does for this short form of the same address.
PROXIED_LOOPBACK = "127.1"


@contextmanager
def serving(folder, name, port, *command, env=None):
    from airm_connect.sandbox import processes

    processes.start(folder, name, *command, env=env)
    try:
        processes.wait_for(lambda: processes.listens("127.0.0.1", port), f"{name}; see {folder}")
        yield
    finally:
        processes.stop(folder, name)


def registry(folder, port, certificate, *, public=False):
    (folder / "htpasswd").write_text(_REGISTRY_LOGIN)
    config = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(folder / "registry")}},
        "http": {"addr": f"127.0.0.1:{port}", "tls": {"certificate": str(certificate), "key": str(certificate)}},
        "auth": {"htpasswd": {"realm": "mirror", "path": str(folder / "htpasswd")}},
    }
    if public:
        del config["auth"]
    (folder / "registry.yaml").write_text(manifests.dump(config))
    return serving(folder, "registry", port, "docker-registry", "serve", folder / "registry.yaml")


def proxy(folder, port, more=""):
    config = f'Port {port}\nListen 127.0.0.1\nTimeout 60\nLogFile "{folder}/requests.log"\n{more}\n'
    (folder / "proxy.conf").write_text(config)
    return serving(folder, "proxy", port, "tinyproxy", "-d", "-c", folder / "proxy.conf")


def store(name, folder, port):
    (folder / "empty.yaml").touch()
    commands = {
        "prometheus": (
            "prometheus",
            f"--web.listen-address=127.0.0.1:{port}",
            f"--config.file={folder / 'empty.yaml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            "--web.enable-remote-write-receiver",
        ),
        "victoriametrics": (
            "victoria-metrics",
            f"-httpListenAddr=127.0.0.1:{port}",
            f"-storageDataPath={folder / 'data'}",
            "-search.latencyOffset=1s",
        ),
    }
    return serving(folder, name, port, *commands[name])
