apiVersion: 1
providers:
  - name: tokenpace
    folder: tokenpace
    type: file
    options:
      path: /etc/grafana/dashboards
