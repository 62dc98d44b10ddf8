{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tokenpace.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- include "tokenpace.render" (dict "root" . "file" "files/rules.yaml.tpl") | nindent 2 }}
{{- end }}
