# Metrics from watch, and metrics that come by OTLP.
rule_files: [../rules.yaml]
evaluation_interval: 1m
tests:
  - name: watch without honor_labels names the replica
    interval: 1m
    input_series:
      - series: tokenpace_build_info{job="tokenpace", instance="watch"}
        values: 1x20
      - series: tokenpace_capacity_state{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-1:8000", state="contended"}
        values: 1x20
      - series: tokenpace_capacity_cause{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-1:8000", state="contended", cause="slower_than_peers"}
        values: 1x20
      - series: tokenpace_peer_ratio{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-1:8000"}
        values: 1.4x20
      - series: tokenpace_itl_unexplained_ratio{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-1:8000"}
        values: 1x20
      - series: tokenpace_capacity_state{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-2:8000", state="contended"}
        values: 0x20
      - series: tokenpace_queue_pressure_requests{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-2:8000"}
        values: 3x20
    alert_rule_test:
      - eval_time: 10m
        alertname: TokenpaceContended
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, gen_ai_request_model: llama, instance: "gpu-1:8000"}
            exp_annotations:
              summary: "llama on gpu-1:8000 is contended, at 1.40 times its peers' time per token. Cause: slower_than_peers."
              description: The traffic that tokenpace sees does not explain the slowness. Suspect other tenants or degraded hardware.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacecontended

  - name: a watched replica goes down; a sidecar that cannot read its engine's gauges is not that
    interval: 1m
    input_series:
      - series: tokenpace_build_info{job="tokenpace", instance="watch"}
        values: 1x20
      - series: tokenpace_engine_up{job="tokenpace", instance="gpu-1:8000"}
        values: 1x4 0x15
      - series: tokenpace_capacity_state{job="tokenpace", instance="gpu-1:8000", gen_ai_request_model="llama", state="failing"}
        values: 0x4 1x15
      - series: tokenpace_build_info{job="tokenpace", instance="sidecar"}
        values: 1x20
      - series: tokenpace_engine_up{job="tokenpace", instance="sidecar"}
        values: 1x4 0x15
    alert_rule_test:
      - eval_time: 15m
        alertname: TokenpaceUpstreamDown
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, instance: "gpu-1:8000"}
            exp_annotations:
              summary: "The server gpu-1:8000 is down, or its metrics cannot be read. Cause: unreachable."
              description: tokenpace is running, but the server does not answer it.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpaceupstreamdown
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[20m]))
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TokenpaceUpstreamDown"}', value: 1}]

  - name: watched replicas are compared only where watch compares them
    interval: 1m
    input_series:
      - series: tokenpace_engine_up{job="tokenpace", instance="watch", exported_instance="gpu-1:8000"}
        values: 1x60
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-1:8000"}
        values: 0+120x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-1:8000"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="watch", baseline_id="h100", exported_instance="gpu-1:8000"}
        values: 1x60
      - series: tokenpace_engine_up{job="tokenpace", instance="watch", exported_instance="gpu-2:8000"}
        values: 1x60
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-2:8000"}
        values: 0+360x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-2:8000"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="watch", baseline_id="h100", exported_instance="gpu-2:8000"}
        values: 1x60
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[60m]))
        eval_time: 60m
        exp_samples: []

  - name: and then by its figure
    interval: 1m
    input_series:
      - series: tokenpace_engine_up{job="tokenpace", instance="watch", exported_instance="gpu-1:8000"}
        values: 1x60
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-1:8000"}
        values: 0+120x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-1:8000"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="watch", baseline_id="h100", exported_instance="gpu-1:8000"}
        values: 1x60
      - series: tokenpace_peer_ratio{job="tokenpace", instance="watch", gen_ai_request_model="llama", exported_instance="gpu-1:8000"}
        values: 1.35x60
    alert_rule_test:
      - eval_time: 60m
        alertname: TokenpaceReplicaSlowerThanPeers
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, gen_ai_request_model: llama, baseline_id: h100}
            exp_annotations:
              summary: "The slowest replica of llama (baseline h100), gpu-1:8000, takes 1.35 times as long per token as its peers, with no more load."
              description: Replicas with one model, provider and baseline id should keep the same pace. Suspect the slow one's node.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacereplicaslowerthanpeers

  - name: by OTLP the job has a namespace, and a cause that has ended is not marked stale
    interval: 1m
    input_series:
      - series: tokenpace_capacity_state{job="llm/tokenpace", instance="a", gen_ai_request_model="llama", state="saturated"}
        values: 1x7 0x9
      - series: tokenpace_capacity_cause{job="llm/tokenpace", instance="a", gen_ai_request_model="llama", state="saturated", cause="own_queue"}
        values: 1x7
      - series: tokenpace_capacity_state{job="llm/tokenpace", instance="a", gen_ai_request_model="llama", state="failing"}
        values: 0x5 1x11
      - series: tokenpace_capacity_cause{job="llm/tokenpace", instance="a", gen_ai_request_model="llama", state="failing", cause="server_error"}
        values: _x6 1x11
    alert_rule_test:
      - eval_time: 11m
        alertname: TokenpaceFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: llm/tokenpace, gen_ai_request_model: llama, instance: a}
            exp_annotations:
              summary: "llama on a is failing. Cause: server_error."
              description: Requests end in errors, are refused, or are cut short.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacefailing
