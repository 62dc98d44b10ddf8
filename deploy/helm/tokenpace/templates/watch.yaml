{{- with .Values.watch }}
{{- if .enabled }}
{{- if eq (empty .targets) (empty .prometheus) }}
{{- fail "set either watch.targets or watch.prometheus" }}
{{- end }}
{{- $args := concat (list "watch") .targets }}
{{- with .prometheus }}
{{- $args = append $args (print "--prometheus=" .) }}
{{- end }}
{{- with .selector }}
{{- $args = append $args (print "--selector=" .) }}
{{- end }}
{{ include "tokenpace.deployment" (dict "root" $ "part" "watch" "args" $args) }}
{{- end }}
{{- end }}
