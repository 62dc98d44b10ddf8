{{- $monitor := .Values.podMonitor }}
{{- range $part := list "gateway" "watch" "probe" }}
{{- $enabled := (get $.Values $part).enabled }}
{{- if and $monitor.enabled (or $enabled (eq $part "gateway")) }}
{{- $of := dict "root" $ "part" $part }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "tokenpace.metadata" (dict "root" $ "suffix" (include "tokenpace.suffix" $of) "labels" $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- if $enabled }}
      {{- include "tokenpace.selectorLabels" $of | nindent 6 }}
      {{- else }}
      tokenpace: sidecar
      {{- end }}
  {{- if and $monitor.namespaceSelector (eq $part "gateway") }}
  namespaceSelector:
    {{- toYaml $monitor.namespaceSelector | nindent 4 }}
  {{- end }}
  {{- with $monitor.scrapeClass }}
  scrapeClass: {{ quote . }}
  {{- end }}
  {{- $job := dict "action" "replace" "targetLabel" "job" "replacement" $monitor.job }}
  {{- $instance := dict "action" "replace" "targetLabel" "instance" "sourceLabels" (list "__meta_kubernetes_pod_name") }}
  {{- $endpoint := dict "port" "tokenpace-web" "relabelings" (concat (list $job $instance) ($monitor.endpoint.relabelings | default list)) }}
  {{- if eq $part "watch" }}
  {{- /* Each series of a replica keeps that replica's instance. */ -}}
  {{- $_ := set $endpoint "honorLabels" true }}
  {{- end }}
  podMetricsEndpoints:
    {{- merge $endpoint $monitor.endpoint | list | toYaml | nindent 4 }}
{{- end }}
{{- end }}
