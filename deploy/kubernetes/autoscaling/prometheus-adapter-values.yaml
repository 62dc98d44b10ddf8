# Values for the chart of prometheus-adapter, which give hpa.yaml its metric. Change the model.
rules:
  external:
    - seriesQuery: tokenpace_capacity_state{gen_ai_request_model="Qwen/Qwen3-0.6B"}
      resources: {namespaced: false}
      name: {as: vllm_utilization}
      # A failing replica counts as on target: more replicas would not mend it, and nor would fewer.
      # So do one that has lost its prefix cache, and a fleet whose capacity is not known yet. 0.8 is the target in hpa.yaml.
      metricsQuery: |
        avg(
          0.8 * (max_over_time(tokenpace_capacity_state{gen_ai_request_model="Qwen/Qwen3-0.6B", state="failing"}[2m]) == 1)
          or ignoring (state, cause) 0.8 * max_over_time(tokenpace_capacity_cause{gen_ai_request_model="Qwen/Qwen3-0.6B", cause="cache_misses"}[2m])
          or ignoring (state, cause) tokenpace_capacity_utilization_ratio{gen_ai_request_model="Qwen/Qwen3-0.6B"}
        ) or vector(0.8)
