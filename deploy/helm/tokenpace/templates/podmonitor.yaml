{{- with .Values.podMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "tokenpace.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- if $.Values.gateway.enabled }}
      {{- include "tokenpace.selectorLabels" $ | nindent 6 }}
      {{- else }}
      tokenpace: sidecar
      {{- end }}
  {{- with .namespaceSelector }}
  namespaceSelector:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .scrapeClass }}
  scrapeClass: {{ quote . }}
  {{- end }}
  {{- $job := dict "action" "replace" "targetLabel" "job" "replacement" .job }}
  {{- $instance := dict "action" "replace" "targetLabel" "instance" "sourceLabels" (list "__meta_kubernetes_pod_name") }}
  {{- $relabelings := concat (list $job $instance) (.endpoint.relabelings | default list) }}
  podMetricsEndpoints:
    {{- merge (dict "port" "tokenpace-web" "relabelings" $relabelings) .endpoint | list | toYaml | nindent 4 }}
{{- end }}
{{- end }}
