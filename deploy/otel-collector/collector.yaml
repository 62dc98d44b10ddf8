# Takes OTLP from any number of sidecars, shows their metrics to Prometheus and
# passes their spans on. It needs the Collector's contrib distribution.
#
# Give each sidecar OTEL_EXPORTER_OTLP_ENDPOINT=http://COLLECTOR:4318 and
# OTEL_METRIC_EXPORT_INTERVAL=15000. Set LISTEN_HOST to 0.0.0.0 in a container. Scrape
# port 8889 with `honor_labels: true`, which keeps each sidecar's job and instance.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_GRPC_PORT:-4317}
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_HTTP_PORT:-4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 400
  batch: {}

exporters:
  prometheus:
    endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:METRICS_PORT:-8889}
    # Exemplars need it.
    enable_open_metrics: true
    # A verdict from a sidecar that has gone must not outlast an alert's waiting time.
    metric_expiration: 2m
  otlp_http/traces:
    endpoint: ${env:TRACES_ENDPOINT}

service:
  pipelines:
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [prometheus]
    # Remove this pipeline and its exporter if you keep no traces.
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp_http/traces]
