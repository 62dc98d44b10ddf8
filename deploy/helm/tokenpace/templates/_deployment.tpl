{{- /*
A Deployment that runs tokenpace, with a ConfigMap if its values have a config. It takes a dict of
root, part (gateway, watch or probe), args and, optionally, env, ports, replicas and drainSeconds.
*/ -}}
{{- define "tokenpace.deployment" -}}
{{- $root := .root }}
{{- $values := get $root.Values .part }}
{{- $name := include "tokenpace.partName" . }}
{{- $metadata := include "tokenpace.metadata" (dict "root" $root "suffix" (include "tokenpace.suffix" .)) }}
{{- $image := merge (dict) ($values.image | default dict) $root.Values.image }}
{{- $hasConfig := hasKey $values "config" }}
{{- if $hasConfig -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $metadata | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml $values.config | nindent 4 }}
---
{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: {{ hasKey . "replicas" | ternary .replicas 1 | int }}
  strategy:
    {{- if or $values.existingClaim (not .ports) }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
    {{- end }}
  selector:
    matchLabels:
      {{- include "tokenpace.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tokenpace.selectorLabels" . | nindent 8 }}
        {{- with $values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      # They would add variables named TOKENPACE_*, as the flags' twins are.
      enableServiceLinks: false
      # The last 15 s are for saving baselines and flushing telemetry.
      terminationGracePeriodSeconds: {{ add (.drainSeconds | default 0) 15 }}
      {{- range $field, $value := pick $values "priorityClassName" "nodeSelector" "tolerations" "affinity" | merge (dict "securityContext" $values.podSecurityContext "imagePullSecrets" $image.pullSecrets) }}
      {{- if $value }}
      {{- toYaml (dict $field $value) | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: tokenpace
          {{- $repository := required "set image.repository to an image built from deploy/Dockerfile" $image.repository }}
          image: {{ printf "%s:%s" $repository (required "set image.tag" $image.tag) | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            {{- toYaml .args | nindent 12 }}
            - --web.listen-address=:9480
            # The kubelet has no password or certificate for a web port that asks for one.
            - --web.health-address=:9481
            - --state-dir=/var/lib/tokenpace
            - --log.format=json
            {{- if $hasConfig }}
            - --config=/etc/tokenpace/config.yaml
            {{- end }}
            {{- if $values.requestLog }}
            - --request-log=-
            {{- end }}
            {{- if $root.Values.webConfigSecret }}
            - --web.config.file=/etc/tokenpace-web/web.yaml
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: GOMEMLIMIT
              value: {{ div (mul $values.memoryMiB 4) 5 }}MiB
            # Without a CPU limit, Go would size itself for every core of the node.
            - name: GOMAXPROCS
              value: {{ toString $values.maxProcs | quote }}
            {{- with concat (.env | default list) ($values.extraEnv | default list) }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- with .ports }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
            - {name: tokenpace-web, containerPort: 9480}
            - {name: tokenpace-alive, containerPort: 9481}
          readinessProbe:
            httpGet: {path: /readyz, port: tokenpace-alive}
            periodSeconds: 5
            timeoutSeconds: 3
          # Patient, because a restart cuts every stream.
          livenessProbe:
            httpGet: {path: /healthz, port: tokenpace-alive}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: {{ $values.cpuRequest | quote }}
              memory: {{ int $values.memoryMiB }}Mi
            limits:
              memory: {{ int $values.memoryMiB }}Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/tokenpace}
            {{- if $hasConfig }}
            - {name: config, mountPath: /etc/tokenpace, readOnly: true}
            {{- end }}
            {{- if $root.Values.webConfigSecret }}
            - {name: tokenpace-web, mountPath: /etc/tokenpace-web, readOnly: true}
            {{- end }}
            {{- with $values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: state
          {{- if $values.existingClaim }}
          persistentVolumeClaim:
            claimName: {{ $values.existingClaim | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- if $hasConfig }}
        - name: config
          configMap:
            name: {{ $name }}
        {{- end }}
        {{- with $root.Values.webConfigSecret }}
        - name: tokenpace-web
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with $values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end -}}
