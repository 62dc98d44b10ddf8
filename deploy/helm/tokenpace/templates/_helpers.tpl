{{- define "tokenpace.fullname" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- /* The next three take a dict of root and part: gateway, watch or probe. */ -}}
{{- define "tokenpace.suffix" -}}
{{- if ne .part "gateway" }}-{{ .part }}{{ end -}}
{{- end -}}

{{- define "tokenpace.partName" -}}
{{- include "tokenpace.fullname" .root }}{{ include "tokenpace.suffix" . -}}
{{- end -}}

{{- /* Each part has a name of its own, or the gateway's Service would take in the others' pods. */ -}}
{{- define "tokenpace.selectorLabels" -}}
app.kubernetes.io/name: {{ .root.Chart.Name }}{{ include "tokenpace.suffix" . }}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- end -}}

{{- /* An object's metadata, from a dict of root and, optionally, suffix, labels and annotations. */ -}}
{{- define "tokenpace.metadata" -}}
name: {{ include "tokenpace.fullname" .root }}{{ .suffix | default "" }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "tokenpace.selectorLabels" (dict "root" .root "part" "gateway") | nindent 2 }}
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
