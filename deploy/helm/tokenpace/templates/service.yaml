{{- if .Values.gateway.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "tokenpace.metadata" (dict "root" . "annotations" .Values.gateway.service.annotations) | nindent 2 }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector:
    {{- include "tokenpace.selectorLabels" . | nindent 4 }}
  ports:
    - name: http
      port: {{ int .Values.gateway.service.port }}
      targetPort: http
{{- end }}
