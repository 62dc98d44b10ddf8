apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: big
spec:
  leaderWorkerTemplate:
    size: 2
    leaderTemplate:
      spec:
        containers:
        - name: leader
          image: vllm/vllm-openai:v0.10.2
          command:
          - sh
          - -c
          - "bash /cluster.sh leader --size=$(LWS_GROUP_SIZE); echo \"it's up\";
             python3 -m vllm.entrypoints.openai.api_server --port 8080 --model big"
          ports:
          - containerPort: 8080
          readinessProbe:
            tcpSocket:
              port: 8080
    workerTemplate:
      spec:
        containers:
        - name: worker
          image: vllm/vllm-openai:v0.10.2
          command: [sh, -c, "bash /cluster.sh worker"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scripted
spec:
  selector:
    matchLabels: {app: scripted}
  template:
    metadata:
      labels: {app: scripted}
    spec:
      containers:
      - name: first
        image: lmsysorg/sglang:latest
        command: ["/bin/bash", "-lc"]
        args:
        - |  # 30000 is the default port
          set -e
          # python3 -m sglang.launch_server --port 1
          exec python3 -m sglang.launch_server \
            --model-path "$MODEL" \
            --host 0.0.0.0 2>&1 | tee /tmp/log
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tgi
spec:
  selector:
    matchLabels: {app: tgi}
  template:
    metadata:
      labels: {app: tgi}
    spec:
      containers:
      - name: tgi
        image: ghcr.io/huggingface/text-generation-inference:3.3.4
        ports:
        - {name: http, containerPort: 80, hostPort: 8080}
