apiVersion: v1
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"llamacpp"}}
    name: llamacpp
  spec:
    selector:
      matchLabels:
        app: llamacpp
    template:
      metadata:
        creationTimestamp: null
        labels:
          app: llamacpp
      spec:
        containers:
        - args:
          - -m
          - /models/tiny.gguf
          image: ghcr.io/ggml-org/llama.cpp:server-cuda
          name: server
          ports:
          - containerPort: 8080
            protocol: TCP
          readinessProbe:
            httpGet:
              path: /health
              port: 8080
              scheme: HTTP
          resources: {}
        securityContext: {}
        terminationGracePeriodSeconds: 30
kind: List
metadata:
  resourceVersion: ""
