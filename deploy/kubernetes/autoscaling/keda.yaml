# Scales an engine so that its replicas use 80% of their capacity. Change the
# Deployment, Prometheus's address and the model. If you change 0.8, change all three.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: vllm
spec:
  scaleTargetRef:
    name: vllm
  # With no replica, there is nothing to measure.
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A new replica needs minutes to load its model.
        scaleUp:
          stabilizationWindowSeconds: 60
          policies: [{type: Percent, value: 100, periodSeconds: 300}]
        scaleDown:
          stabilizationWindowSeconds: 900
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  triggers:
    - type: prometheus
      # The query is a mean over replicas already.
      metricType: Value
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        threshold: "0.8"
        # A failing replica counts as on target: more replicas would not mend it, and nor would fewer.
        # So do one that has lost its prefix cache, and a fleet whose capacity is not known yet.
        query: |
          avg(
            0.8 * (max_over_time(tokenpace_capacity_state{gen_ai_request_model="Qwen/Qwen3-0.6B", state="failing"}[2m]) == 1)
            or ignoring (state, cause) 0.8 * max_over_time(tokenpace_capacity_cause{gen_ai_request_model="Qwen/Qwen3-0.6B", cause="cache_misses"}[2m])
            or ignoring (state, cause) tokenpace_capacity_utilization_ratio{gen_ai_request_model="Qwen/Qwen3-0.6B"}
          ) or vector(0.8)
