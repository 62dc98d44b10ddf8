# Alerts on one replica and model.
rule_files: [../rules.yaml]
evaluation_interval: 1m
tests:
  - name: lasting drift fires and clears; a spike, a small drift or an idle server does not
    interval: 1m
    input_series:
      - series: tokenpace_itl_drift_ratio{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 1x9 2x19 1x9
      - series: tokenpace_itl_pace_seconds{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0.02x9 0.04x19 0.02x9
      - series: tokenpace_itl_drift_ratio{job="tokenpace", instance="spike", gen_ai_request_model="llama"}
        values: 1x11 3x7 1x19
      - series: tokenpace_itl_drift_ratio{job="tokenpace", instance="small", gen_ai_request_model="llama"}
        values: 1.4x39
      - series: tokenpace_itl_drift_ratio{job="tokenpace", instance="idle", gen_ai_request_model="llama"}
        values: 2x39
      - series: tokenpace_capacity_state{job="tokenpace", instance="idle", gen_ai_request_model="llama", state="idle"}
        values: 1x39
    alert_rule_test:
      - {eval_time: 19m, alertname: TokenpaceITLDrift, exp_alerts: []}
      - eval_time: 20m
        alertname: TokenpaceITLDrift
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, instance: a, gen_ai_request_model: llama}
            exp_annotations:
              summary: llama on a takes 2.00 times its usual time per token, now 40ms.
              description: Streams are slower than this server's baseline, through its own load or another cause.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpaceitldrift
      - {eval_time: 30m, alertname: TokenpaceITLDrift, exp_alerts: []}

  - name: contended fires with a ratio, and on a queue alone
    interval: 1m
    input_series:
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="contended"}
        values: 0x9 1x9 0x9
      - series: tokenpace_itl_unexplained_ratio{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 1x9 1.77x9 1x9
      - series: tokenpace_capacity_cause{job="tokenpace", instance="a", gen_ai_request_model="llama", state="contended", cause="slow_decode"}
        values: _x10 1x9 stale
      - series: tokenpace_capacity_state{job="tokenpace", instance="b", gen_ai_request_model="llama", state="contended"}
        values: 0x9 1x9 0x9
      - series: tokenpace_queue_pressure_requests{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 6x29
      - series: tokenpace_capacity_state{job="tokenpace", instance="healthy", gen_ai_request_model="llama", state="contended"}
        values: 0x29
      - series: tokenpace_capacity_state{job="tokenpace", instance="healthy", gen_ai_request_model="llama", state="healthy"}
        values: 1x29
      - series: tokenpace_itl_unexplained_ratio{job="tokenpace", instance="healthy", gen_ai_request_model="llama"}
        values: 1.1x29
    alert_rule_test:
      - {eval_time: 14m, alertname: TokenpaceContended, exp_alerts: []}
      - eval_time: 15m
        alertname: TokenpaceContended
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, instance: a, gen_ai_request_model: llama}
            exp_annotations:
              summary: "llama on a is contended, at 1.77 times the time per token that its load explains. Cause: slow_decode."
              description: The traffic that tokenpace sees does not explain the slowness. Suspect other tenants or degraded hardware.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacecontended
          - exp_labels: {severity: warning, job: tokenpace, instance: b, gen_ai_request_model: llama}
            exp_annotations:
              summary: llama on b is contended, with 6.0 requests queued.
              description: The traffic that tokenpace sees does not explain the slowness. Suspect other tenants or degraded hardware.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacecontended
      - {eval_time: 20m, alertname: TokenpaceContended, exp_alerts: []}

  - name: saturated fires when it lasts
    interval: 1m
    input_series:
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="saturated"}
        values: 1x19 0x9
      - series: tokenpace_queue_pressure_requests{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 12x29
      - series: tokenpace_itl_pace_seconds{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0.05x29
      - series: tokenpace_capacity_state{job="tokenpace", instance="burst", gen_ai_request_model="llama", state="saturated"}
        values: 0x9 1x9 0x9
    alert_rule_test:
      - {eval_time: 9m, alertname: TokenpaceSaturated, exp_alerts: []}
      - eval_time: 16m
        alertname: TokenpaceSaturated
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, instance: a, gen_ai_request_model: llama}
            exp_annotations:
              summary: llama on a is saturated, with 12.0 requests queued, at 50ms a token.
              description: The traffic that tokenpace sees is more than the server can carry. For own_queue or own_pace, add replicas or admit less. Any other cause has a remedy of its own.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacesaturated
      - {eval_time: 20m, alertname: TokenpaceSaturated, exp_alerts: []}

  - name: dearer requests fire once, though they move between degraded and saturated
    interval: 1m
    input_series:
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="degraded"}
        values: 1x5 0x5 1x7 0x9
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="saturated"}
        values: 0x5 1x5 0x17
      - series: tokenpace_capacity_cause{job="tokenpace", instance="a", gen_ai_request_model="llama", state="degraded", cause="cache_misses"}
        values: 1x5 stale _x5 1x7 stale
      - series: tokenpace_capacity_cause{job="tokenpace", instance="a", gen_ai_request_model="llama", state="saturated", cause="cache_misses"}
        values: _x6 1x5 stale
      - series: tokenpace_capacity_utilization_ratio{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 2x19 0x9
    alert_rule_test:
      - {eval_time: 9m, alertname: TokenpaceDegraded, exp_alerts: []}
      - eval_time: 16m
        alertname: TokenpaceDegraded
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, instance: a, gen_ai_request_model: llama}
            exp_annotations:
              summary: "llama on a has served dearer requests for 10m or more. Cause: cache_misses."
              description: Users are worse off because each request costs more than it did. The runbook has a remedy for each cause.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacedegraded
      - {eval_time: 21m, alertname: TokenpaceDegraded, exp_alerts: []}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname=~"TokenpaceSaturated|TokenpaceNearCapacity", alertstate="firing"}[28m])
        eval_time: 28m
        exp_samples: []

  - name: a growing queue fires
    interval: 1m
    input_series:
      - series: tokenpace_queue_pressure_requests{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+1x30
    alert_rule_test:
      - {eval_time: 14m, alertname: TokenpaceQueueGrowing, exp_alerts: []}
      - eval_time: 20m
        alertname: TokenpaceQueueGrowing
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, instance: a, gen_ai_request_model: llama}
            exp_annotations:
              summary: llama on a has 20.0 requests queued, and the queue has grown for 10m.
              description: Requests arrive faster than the server finishes them, so time to first token keeps rising.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacequeuegrowing

  - name: a queue that steps up, drains or stays short does not
    interval: 1m
    input_series:
      - series: tokenpace_queue_pressure_requests{job="tokenpace", instance="step", gen_ai_request_model="llama"}
        values: 0x9 20x30
      - series: tokenpace_queue_pressure_requests{job="tokenpace", instance="draining", gen_ai_request_model="llama"}
        values: 60-1x40
      - series: tokenpace_queue_pressure_requests{job="tokenpace", instance="short", gen_ai_request_model="llama"}
        values: 0+0.1x40
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[40m])
        eval_time: 40m
        exp_samples: []

  - name: a hung stream fires
    interval: 1m
    input_series:
      - series: tokenpace_stalled_streams{job="tokenpace", instance="a", gen_ai_request_model="llama", gen_ai_operation_name="chat"}
        values: 0x9 2x19 0x9
    alert_rule_test:
      - {eval_time: 12m, alertname: TokenpaceStreamsStalled, exp_alerts: []}
      - eval_time: 20m
        alertname: TokenpaceStreamsStalled
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, instance: a, gen_ai_request_model: llama}
            exp_annotations:
              summary: llama on a has had 2.0 stalled streams on average over 5 minutes.
              description: Replies have begun and then gone silent for longer than --stall-threshold.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacestreamsstalled
      - {eval_time: 36m, alertname: TokenpaceStreamsStalled, exp_alerts: []}

  - name: a short stall does not
    interval: 1m
    input_series:
      - series: tokenpace_stalled_streams{job="tokenpace", instance="a", gen_ai_request_model="llama", gen_ai_operation_name="chat"}
        values: 0x9 1x2 0x19
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []
