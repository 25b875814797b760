"""The images of the forwarders and of the built-in store."""

PROMETHEUS = "quay.io/prometheus/prometheus:v3.14.0"
OPENTELEMETRY = "docker.io/otel/opentelemetry-collector-contrib:0.165.0"
ALLOY = "docker.io/grafana/alloy:v1.18.1"
VECTOR = "docker.io/timberio/vector:0.57.0-distroless-libc"
