{{- with .Values.alertmanagerConfig }}
{{- if .enabled }}
{{- if not (and .page .ticket) }}
{{- fail "set alertmanagerConfig.page and alertmanagerConfig.ticket: an empty receiver would swallow its alerts" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata:
  {{- include "tokenpace.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  {{- include "tokenpace.render" (dict "root" $ "file" "files/routing.yaml.tpl") | nindent 2 }}
  receivers:
    {{- list (merge (dict "name" "tokenpace-page") .page) (merge (dict "name" "tokenpace-ticket") .ticket) | toYaml | nindent 4 }}
{{- end }}
{{- end }}
