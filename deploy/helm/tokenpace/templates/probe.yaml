{{- with .Values.probe }}
{{- if .enabled }}
{{- $args := list "probe"
  (print "--upstream=" (required "set probe.upstream to the server's URL" .upstream))
  (print "--model=" (required "set probe.model" .model))
  (print "--every=" .every)
  (print "--baseline.id=" (include "tokenpace.partName" (dict "root" $ "part" "probe")))
}}
{{- $env := list }}
{{- with .apiKeySecret }}
{{- $env = list (dict "name" "TOKENPACE_API_KEY" "valueFrom" (dict "secretKeyRef" .)) }}
{{- end }}
{{ include "tokenpace.deployment" (dict "root" $ "part" "probe" "args" $args "env" $env) }}
{{- end }}
{{- end }}
