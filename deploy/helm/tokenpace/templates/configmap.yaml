{{- if .Values.gateway.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tokenpace.metadata" (dict "root" .) | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml .Values.gateway.config | nindent 4 }}
{{- end }}
