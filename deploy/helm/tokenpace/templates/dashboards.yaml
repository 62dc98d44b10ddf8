{{- with .Values.dashboards }}
{{- if .enabled }}
{{- $settings := . }}
{{- range $path, $_ := $.Files.Glob "files/dashboards/*.json" }}
{{- $suffix := base $path | trimPrefix "tokenpace" | trimSuffix ".json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tokenpace.metadata" (dict "root" $ "suffix" $suffix "labels" $settings.labels "annotations" $settings.annotations) | nindent 2 }}
data:
  {{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
