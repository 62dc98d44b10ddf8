# The monitoring parts alone, for sidecars in any namespace.
gateway:
  enabled: false
podMonitor:
  enabled: true
  namespaceSelector:
    any: true
prometheusRule:
  enabled: true
dashboards:
  enabled: true
