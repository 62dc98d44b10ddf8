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
            labels: {app: sglang}
        spec:
            terminationGracePeriodSeconds: 60  # seconds

            initContainers:
              # Fetches the weights.
              - name: download
                image: lmsysorg/sglang:v0.5.2
                command: [python3, /download.py]
            containers:
              - {name: logs, image: example.com/shipper:1, ports: [{containerPort: 9480}]}

              # The engine is not the first container.
              - name: server
                image: registry.example.com:5000/team/serving@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
                command: [python3, -m, sglang.launch_server]
                args: [
                    "--model-path=Qwen/Qwen3-0.6B",  # small, for now
                    "--host=0.0.0.0",
                    '--port=$(PORT)',
                ]
                env:
                  - {name: GREETING, value: "héllo ✓"}
                  - name: PORT
                    value: '30000'  # the Service has it too
                ports:
                  - containerPort: 30000  # OpenAI API
                    name: api
                readinessProbe:
                    tcpSocket: {port: api}
                livenessProbe:
                    httpGet: {path: /health, port: "api"}
                    # periodSeconds: 5

# The end.
