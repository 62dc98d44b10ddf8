{{- with .Values.gateway }}
{{- if .enabled }}
{{- $several := gt (int .replicas) 1 }}
{{- if and .existingClaim $several }}
{{- fail "gateway.existingClaim holds one pod's baselines, so gateway.replicas must be 1" }}
{{- end }}
{{- $args := list "serve"
  (print "--upstream=" (required "set gateway.upstream to the server's URL, or gateway.enabled to false" .upstream))
  "--listen=:8480"
  (print "--baseline.id=" (.baselineID | default (include "tokenpace.fullname" $)))
  (print "--visibility=" (.visibility | default ($several | ternary "partial" "full")))
  (print "--inject-usage=" .injectUsage)
  (printf "--limits.in-flight=%d" (int .maxInFlight))
  (printf "--shutdown.delay=%ds" (int .shutdown.delaySeconds))
  (printf "--shutdown.timeout=%ds" (int .shutdown.timeoutSeconds))
}}
{{ include "tokenpace.deployment" (dict
  "root" $ "part" "gateway" "args" $args "replicas" .replicas
  "ports" (list (dict "name" "http" "containerPort" 8480))
  "drainSeconds" (add .shutdown.delaySeconds .shutdown.timeoutSeconds)
) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tokenpace.metadata" (dict "root" $ "annotations" .service.annotations) | nindent 2 }}
spec:
  type: {{ .service.type }}
  selector:
    {{- include "tokenpace.selectorLabels" (dict "root" $ "part" "gateway") | nindent 4 }}
  ports:
    - name: http
      port: {{ int .service.port }}
      targetPort: 8480
{{- end }}
{{- end }}
