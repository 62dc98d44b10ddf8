global:
  # Short, so that the dashboards fill within a minute. Grafana's data source names the same interval.
  scrape_interval: 5s

rule_files: [rules.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: tokenpace
    static_configs:
      - targets: ["tokenpace:9480"]
