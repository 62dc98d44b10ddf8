{{- with .Values.gateway }}
{{- if .enabled }}
{{- $several := gt (int .replicas) 1 }}
{{- if and .existingClaim $several }}
{{- fail "gateway.existingClaim holds one pod's baselines, so gateway.replicas must be 1" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tokenpace.metadata" (dict "root" $) | nindent 2 }}
spec:
  replicas: {{ int .replicas }}
  strategy:
    {{- if .existingClaim }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
    {{- end }}
  selector:
    matchLabels:
      {{- include "tokenpace.selectorLabels" $ | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tokenpace.selectorLabels" $ | nindent 8 }}
        {{- with .podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      # They would add variables named TOKENPACE_*, as the flags' twins are.
      enableServiceLinks: false
      # The last 15 s are for saving baselines and flushing telemetry.
      terminationGracePeriodSeconds: {{ add .shutdown.delaySeconds .shutdown.timeoutSeconds 15 }}
      {{- range $field, $value := dict "securityContext" .podSecurityContext "imagePullSecrets" .image.pullSecrets "priorityClassName" .priorityClassName "nodeSelector" .nodeSelector "tolerations" .tolerations "affinity" .affinity }}
      {{- if $value }}
      {{- toYaml (dict $field $value) | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: tokenpace
          {{- $repository := required "set gateway.image.repository to an image built from deploy/Dockerfile" .image.repository }}
          image: {{ printf "%s:%s" $repository (required "set gateway.image.tag" (toString .image.tag)) | quote }}
          imagePullPolicy: {{ .image.pullPolicy }}
          args:
            - serve
            - {{ printf "--upstream=%s" (required "set gateway.upstream to the server's URL, or gateway.enabled to false" .upstream) | quote }}
            - --listen=:8480
            - --web.listen-address=:9480
            - --state-dir=/var/lib/tokenpace
            - --config=/etc/tokenpace/config.yaml
            - --log.format=json
            - {{ printf "--baseline.id=%s" (.baselineID | default (include "tokenpace.fullname" $)) | quote }}
            - --visibility={{ .visibility | default ($several | ternary "partial" "full") }}
            - --limits.in-flight={{ int .maxInFlight }}
            - --shutdown.delay={{ int .shutdown.delaySeconds }}s
            - --shutdown.timeout={{ int .shutdown.timeoutSeconds }}s
            {{- range .extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: GOMEMLIMIT
              value: {{ div (mul .memoryMiB 4) 5 }}MiB
            # Without a CPU limit, Go would size itself for every core of the node.
            - name: GOMAXPROCS
              value: {{ toString .maxProcs | quote }}
            {{- with .extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8480}
            - {name: tokenpace-web, containerPort: 9480}
          readinessProbe:
            httpGet: {path: /readyz, port: tokenpace-web}
            periodSeconds: 5
            timeoutSeconds: 3
          # Patient, because a restart cuts every stream.
          livenessProbe:
            httpGet: {path: /healthz, port: tokenpace-web}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: {{ .cpuRequest | quote }}
              memory: {{ int .memoryMiB }}Mi
            limits:
              memory: {{ int .memoryMiB }}Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/tokenpace}
            - {name: config, mountPath: /etc/tokenpace, readOnly: true}
            {{- with .extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: state
          {{- if .existingClaim }}
          persistentVolumeClaim:
            claimName: {{ .existingClaim | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: config
          configMap:
            name: {{ include "tokenpace.fullname" $ }}
        {{- with .extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
