---
# Source: stack/templates/secret.yaml
apiVersion: v1
kind: Secret
metadata:
  name: stack-secrets
stringData: {}
---
# Source: stack/templates/engine-service.yaml
apiVersion: v1
kind: Service
metadata:
  name: "stack-llama"
spec:
  selector:
    model: llama
  ports:
    - name: service-port
      port: 80
      targetPort: container-port
---
# Source: stack/templates/router.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "stack-router"
spec:
  selector:
    matchLabels:
      role: router
  template:
    metadata:
      labels:
        role: router
    spec:
      containers:
      - name: router
        image: "example.com/vllm-router:v0.1.7"
        args:
          - "--port"
          - "8000"
---
# Source: stack/templates/engines.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "stack-llama"
spec:
  replicas: 2
  selector:
    matchLabels:
      model: llama
  template:
    metadata:
      annotations:
      labels:
        model: llama
    spec:
      securityContext:
        {}
      containers:
        - name: "vllm"
          image: "vllm/vllm-openai:v0.19.1"
          command:
          - "vllm"
          - "serve"
          - "meta-llama/Llama-3.1-8B-Instruct"
          - "--host"
          - "0.0.0.0"
          - "--port"
          - "8000"
          - "--kv-transfer-config"
          - '{"kv_connector":"Example","kv_role":"kv_both"}'
          env:
          - name: POD_IP
            valueFrom:
              fieldRef:
                fieldPath: status.podIP
          
          ports:
            - name: "container-port"
              containerPort: 8000
            - name: zmq-port
              containerPort: 55555
          
          startupProbe:
            failureThreshold: 60
            httpGet:
              path: /health
              port: 8000
          livenessProbe:
            httpGet:
              path: /health
              port: 8000
          resources:
            limits:
              nvidia.com/gpu: "1"
---
# Source: stack/templates/engines.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "stack-chat"
spec:
  selector:
    matchLabels:
      model: chat
  template:
    metadata:
      labels:
        model: chat
    spec:
      containers:
        - name: ollama
          image: "ollama/ollama:0.24.0"
          ports:
            - name: http
              containerPort: 11434
              protocol: TCP
          env:
          args: []
          volumeMounts: null
          readinessProbe:
            httpGet:
              path: /
              port: http
          lifecycle:
            postStart:
              exec:
                command:
                  - /bin/sh
                  - -c
                  - |
                    until ollama ps; do sleep 1; done

                    # The first request should not wait for this.
                    ollama pull tiny
      volumes: []
---
# Source: stack/templates/disabled.yaml
