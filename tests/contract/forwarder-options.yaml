# The type, or the choices, of each option that we set. Look a new one up before you add it:
#   grafana/alloy v1.18.1, docs/sources/reference/components
#   vectordotdev/vector v0.57.0, website/cue/reference/components
alloy/discovery.kubernetes/namespaces/names: list
alloy/discovery.kubernetes/role: string
alloy/discovery.kubernetes/selectors/label: string
alloy/discovery.kubernetes/selectors/role: string
alloy/discovery.relabel/rule/action: string
alloy/discovery.relabel/rule/regex: string
alloy/discovery.relabel/rule/source_labels: list
alloy/discovery.relabel/rule/target_label: string
alloy/discovery.relabel/targets: list
alloy/prometheus.relabel/forward_to: list
alloy/prometheus.relabel/rule/action: string
alloy/prometheus.relabel/rule/regex: string
alloy/prometheus.relabel/rule/source_labels: list
alloy/prometheus.relabel/rule/target_label: string
alloy/prometheus.remote_write/endpoint/authorization/credentials_file: string
alloy/prometheus.remote_write/endpoint/authorization/type: string
alloy/prometheus.remote_write/endpoint/basic_auth/password_file: string
alloy/prometheus.remote_write/endpoint/basic_auth/username: string
alloy/prometheus.remote_write/endpoint/headers: map
alloy/prometheus.remote_write/endpoint/proxy_from_environment: bool
alloy/prometheus.remote_write/endpoint/queue_config/retry_on_http_429: bool
alloy/prometheus.remote_write/endpoint/tls_config/ca_file: string
alloy/prometheus.remote_write/endpoint/tls_config/cert_file: string
alloy/prometheus.remote_write/endpoint/tls_config/key_file: string
alloy/prometheus.remote_write/endpoint/url: string
alloy/prometheus.scrape/forward_to: list
alloy/prometheus.scrape/honor_labels: bool
alloy/prometheus.scrape/job_name: string
alloy/prometheus.scrape/scrape_interval: duration
alloy/prometheus.scrape/scrape_timeout: duration
alloy/prometheus.scrape/targets: list
vector/sinks/prometheus_exporter/address: string
vector/sinks/prometheus_exporter/inputs: array
vector/sinks/prometheus_remote_write/auth/password: string
vector/sinks/prometheus_remote_write/auth/strategy: [aws, basic, bearer]
vector/sinks/prometheus_remote_write/auth/token: string
vector/sinks/prometheus_remote_write/auth/user: string
vector/sinks/prometheus_remote_write/batch/aggregate: bool
vector/sinks/prometheus_remote_write/buffer/max_size: uint
vector/sinks/prometheus_remote_write/buffer/type: [disk, memory]
vector/sinks/prometheus_remote_write/endpoint: string
vector/sinks/prometheus_remote_write/healthcheck/enabled: bool
vector/sinks/prometheus_remote_write/inputs: array
vector/sinks/prometheus_remote_write/request/concurrency: [adaptive, none]
vector/sinks/prometheus_remote_write/request/headers: object
vector/sinks/prometheus_remote_write/tls/ca_file: string
vector/sinks/prometheus_remote_write/tls/crt_file: string
vector/sinks/prometheus_remote_write/tls/key_file: string
vector/sources/prometheus_scrape/endpoints: array
vector/sources/prometheus_scrape/proxy/enabled: bool
vector/sources/prometheus_scrape/scrape_interval_secs: uint
vector/sources/prometheus_scrape/scrape_timeout_secs: float
vector/transforms/filter/condition: condition
vector/transforms/filter/inputs: array
vector/transforms/remap/inputs: array
vector/transforms/remap/source: string
