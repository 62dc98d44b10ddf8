{{- define "tokenpace.fullname" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "tokenpace.selectorLabels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- /* An object's metadata, from a dict of root and, optionally, suffix, labels and annotations. */ -}}
{{- define "tokenpace.metadata" -}}
name: {{ include "tokenpace.fullname" .root }}{{ .suffix | default "" }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "tokenpace.selectorLabels" .root | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" }}
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- /* Renders a template under files/, and turns its square brackets into Prometheus's braces. */ -}}
{{- define "tokenpace.render" -}}
{{- tpl (.root.Files.Get .file) .root | replace "[[ " "{{ " | replace " ]]" " }}" | trim -}}
{{- end -}}
