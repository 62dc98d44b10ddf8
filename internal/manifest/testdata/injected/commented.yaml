# Modèle de production — ask the platform team before changing it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
    name: sglang   # four spaces, as its author likes
spec:
    serviceName: sglang
    selector:
        matchLabels: {app: sglang}
    template:
        metadata:
            labels: {app: sglang, "tokenpace": "sidecar"}
            annotations:
              tokenpace/undo: '{"format":1,"steps":[{"at":["spec","containers","name=server","ports","name=engine","name"],"was":"api"},{"at":["spec","containers","name=server","ports","name=engine","containerPort"],"was":"30000"},{"at":["spec","containers","name=server","readinessProbe","tcpSocket","port"],"was":"api"},{"at":["spec","containers","name=server","livenessProbe","httpGet","port"],"was":"\"api\""},{"at":["spec","containers","name=server","lifecycle"],"holder":true},{"at":["spec","containers","name=server","lifecycle","preStop"]},{"at":["spec","terminationGracePeriodSeconds"],"was":"60"},{"at":["spec","containers","name=server","env","name=PORT","value"],"was":"''30000''"},{"at":["spec","containers","name=server","args","=--enable-metrics"]},{"at":["spec","initContainers","name=tokenpace"]},{"at":["spec","volumes"],"holder":true},{"at":["spec","volumes","name=tokenpace-state"]},{"at":["metadata","labels","tokenpace"]},{"at":["metadata","annotations"],"holder":true},{"at":["metadata","annotations","tokenpace/undo"]}]}'
        spec:
            terminationGracePeriodSeconds: 150  # seconds

            initContainers:
              # Fetches the weights.
              - name: download
                image: lmsysorg/sglang:v0.5.2
                command: [python3, /download.py]
              - name: tokenpace
                image: example.com/tokenpace:1
                restartPolicy: Always
                args: [serve]
                env:
                  - {name: TOKENPACE_LISTEN, value: ":30000"}
                  - {name: TOKENPACE_UPSTREAM, value: "http://127.0.0.1:8481"}
                  - {name: TOKENPACE_UPSTREAM_HOST, value: client}
                  - {name: TOKENPACE_WEB_LISTEN_ADDRESS, value: ":9481"}
                  - {name: TOKENPACE_WEB_HEALTH_ADDRESS, value: ":9482"}
                  - {name: TOKENPACE_INJECT_USAGE, value: "true"}
                  - {name: TOKENPACE_REQUEST_LOG, value: "-"}
                  - {name: TOKENPACE_STATE_DIR, value: /var/lib/tokenpace}
                  - {name: TOKENPACE_LOG_FORMAT, value: json}
                  - {name: TOKENPACE_SHUTDOWN_TIMEOUT, value: 5s}
                  - {name: TOKENPACE_LIMITS_IN_FLIGHT, value: "2000"}
                  - {name: GOMEMLIMIT, value: 204MiB}
                  - {name: GOMAXPROCS, value: "4"}
                  - {name: TOKENPACE_BASELINE_ID, value: "sglang"}
                  - {name: TOKENPACE_UPSTREAM_METRICS_URL, value: "http://127.0.0.1:8481/metrics"}
                ports:
                  - {name: api, containerPort: 30000}
                  - {name: tokenpace-web, containerPort: 9481}
                  - {name: tokenpace-alive, containerPort: 9482}
                startupProbe:
                  httpGet: {path: /healthz, port: tokenpace-alive}
                  periodSeconds: 1
                  failureThreshold: 60
                readinessProbe:
                  httpGet: {path: /readyz, port: tokenpace-alive}
                  periodSeconds: 5
                  timeoutSeconds: 3
                livenessProbe:
                  httpGet: {path: /healthz, port: tokenpace-alive}
                  timeoutSeconds: 5
                  failureThreshold: 6
                resources:
                  requests: {cpu: 250m, memory: 256Mi}
                  limits: {memory: 256Mi}
                securityContext:
                  runAsNonRoot: true
                  runAsUser: 65532
                  runAsGroup: 65532
                  allowPrivilegeEscalation: false
                  readOnlyRootFilesystem: true
                  capabilities:
                    drop: [ALL]
                  seccompProfile:
                    type: RuntimeDefault
                volumeMounts:
                  - {name: tokenpace-state, mountPath: /var/lib/tokenpace}
            containers:
              - {name: logs, image: example.com/shipper:1, ports: [{containerPort: 9480}]}

              # The engine is not the first container.
              - name: server
                image: registry.example.com:5000/team/serving@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
                command: [python3, -m, sglang.launch_server]
                args: [
                    "--model-path=Qwen/Qwen3-0.6B",  # small, for now
                    "--host=0.0.0.0",
                    '--port=$(PORT)', "--enable-metrics",
                ]
                env:
                  - {name: GREETING, value: "héllo ✓"}
                  - name: PORT
                    value: '8481'  # the Service has it too
                ports:
                  - containerPort: 8481  # OpenAI API
                    name: engine
                readinessProbe:
                    tcpSocket: {port: engine}
                livenessProbe:
                    httpGet: {path: /health, port: "engine"}
                    # periodSeconds: 5
                lifecycle:
                  preStop:
                    sleep:
                      seconds: 15
            volumes:
              - name: tokenpace-state
                emptyDir: {}

# The end.
