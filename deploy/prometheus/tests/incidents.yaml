# One incident is one alert, during it and after it.
rule_files: [../rules.yaml]
evaluation_interval: 1m
tests:
  - name: most requests get a 429
    interval: 1m
    input_series:
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="ok"}
        values: 0+12x30
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="throttled"}
        values: 0+48x30
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="failing"}
        values: 1x30
      - series: tokenpace_capacity_cause{job="tokenpace", instance="a", gen_ai_request_model="llama", state="failing", cause="throttled"}
        values: 1x30
    alert_rule_test:
      - {eval_time: 4m, alertname: TokenpaceFailing, exp_alerts: []}
      - eval_time: 10m
        alertname: TokenpaceFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, gen_ai_request_model: llama, instance: a}
            exp_annotations:
              summary: "llama on a is failing 80% of its requests. Cause: throttled."
              description: Requests end in errors, are refused, or are cut short.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacefailing
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[30m]))
        eval_time: 30m
        exp_samples: [{labels: '{alertname="TokenpaceFailing"}', value: 1}]

  - name: half the requests fail for 20 minutes, and pile up
    interval: 1m
    input_series:
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="ok"}
        values: 0+60x29 1770+30x19 2400+60x30
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="error"}
        values: 0x29 20+20x19 400x30
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="interrupted"}
        values: 0x29 10+10x19 200x30
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="failing"}
        values: 0x29 1x19 0x30
      - series: tokenpace_capacity_utilization_ratio{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0.5x29 4x19 0.5x30
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[80m]))
        eval_time: 80m
        exp_samples: [{labels: '{alertname="TokenpaceFailing"}', value: 1}]

  - name: the engine is dead for 20 minutes
    interval: 1m
    input_series:
      - series: tokenpace_build_info{job="tokenpace", instance="a"}
        values: 1x80
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="ok"}
        values: 0+60x29 1740x19 1800+60x30
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="error"}
        values: 0x29 60+60x19 1200x30
      - series: tokenpace_upstream_failures_total{job="tokenpace", instance="a", reason="unreachable"}
        values: 0x29 60+60x19 1200x30
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="failing"}
        values: 0x29 1x20 0x29
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[80m]))
        eval_time: 80m
        exp_samples: [{labels: '{alertname="TokenpaceUpstreamDown"}', value: 1}]

  - name: a fleet comes near its capacity
    interval: 1m
    input_series:
      - series: tokenpace_capacity_utilization_ratio{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0.5x19 0.96x40
      - series: tokenpace_capacity_limit{job="tokenpace", instance="a", gen_ai_request_model="llama", limit="kv_memory"}
        values: 1x60
      - series: tokenpace_capacity_utilization_ratio{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0.5x19 0.88x40
      - series: tokenpace_capacity_limit{job="tokenpace", instance="b", gen_ai_request_model="llama", limit="kv_memory"}
        values: 1x60
    alert_rule_test:
      - {eval_time: 35m, alertname: TokenpaceNearCapacity, exp_alerts: []}
      - eval_time: 50m
        alertname: TokenpaceNearCapacity
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, gen_ai_request_model: llama}
            exp_annotations:
              summary: "The replicas of llama use 92% of their capacity. Limit: kv_memory."
              description: A little more traffic will queue, or miss the objectives. Add replicas before it does.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacenearcapacity

  - name: an overload is not also near capacity
    interval: 1m
    input_series:
      - series: tokenpace_capacity_utilization_ratio{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0.5x19 3x29 0.5x30
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="saturated"}
        values: 0x19 1x29 0x30
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[80m]))
        eval_time: 80m
        exp_samples: [{labels: '{alertname="TokenpaceSaturated"}', value: 1}]

  - name: a fleet's alert gives the causes at its replicas
    interval: 1m
    input_series:
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="ok"}
        values: 0+54x40
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="error"}
        values: 0+6x40
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="saturated"}
        values: 1x40
      - series: tokenpace_capacity_cause{job="tokenpace", instance="a", gen_ai_request_model="llama", state="saturated", cause="own_queue"}
        values: 1x40
    alert_rule_test:
      - eval_time: 35m
        alertname: TokenpaceErrors
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, gen_ai_request_model: llama}
            exp_annotations:
              summary: "10% of requests to llama end in an error. 1 replica is saturated (cause: own_queue)."
              description: The server answers with a 5xx, sends an error inside a stream, or cannot be reached.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpaceerrors

  - name: the sidecar refuses requests itself
    interval: 1m
    input_series:
      - series: tokenpace_shed_requests_total{job="tokenpace", instance="a"}
        values: 0x9 60+60x20
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="failing"}
        values: 0x9 1x20
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[30m]))
        eval_time: 30m
        exp_samples: [{labels: '{alertname="TokenpaceSheddingRequests"}', value: 1}]

  - name: an engine hangs
    interval: 1m
    input_series:
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="contended"}
        values: 0x4 1x19 0x10
      - series: tokenpace_capacity_cause{job="tokenpace", instance="a", gen_ai_request_model="llama", state="contended", cause="stalled"}
        values: _x5 1x19 stale
      - series: tokenpace_stalled_streams{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0x4 8x19 0x10
    alert_rule_test:
      - {eval_time: 5m, alertname: TokenpaceEngineStalled, exp_alerts: []}
      - eval_time: 6m
        alertname: TokenpaceEngineStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: tokenpace, gen_ai_request_model: llama, instance: a}
            exp_annotations:
              summary: llama on a has been stalled for 1m or more.
              description: Requests wait and nothing comes out, or the backlog of that is still draining. More replicas will not mend it.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpaceenginestalled
      - {eval_time: 26m, alertname: TokenpaceEngineStalled, exp_alerts: []}
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[35m]))
        eval_time: 35m
        exp_samples: [{labels: '{alertname="TokenpaceEngineStalled"}', value: 1}]

  - name: a slower version is one alert while its pods come and go
    interval: 1m
    input_series:
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="contended"}
        values: 0x4 1x9 stale
      - series: tokenpace_capacity_cause{job="tokenpace", instance="a", gen_ai_request_model="llama", state="contended", cause="since_restart"}
        values: _x5 1x9 stale
      - series: tokenpace_capacity_state{job="tokenpace", instance="b", gen_ai_request_model="llama", state="contended"}
        values: _x12 1x19 0x10
      - series: tokenpace_capacity_cause{job="tokenpace", instance="b", gen_ai_request_model="llama", state="contended", cause="since_restart"}
        values: _x12 1x19 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: TokenpaceSlowerSinceRestart, exp_alerts: []}
      - eval_time: 16m
        alertname: TokenpaceSlowerSinceRestart
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, gen_ai_request_model: llama}
            exp_annotations:
              summary: llama has been slower since a restart or a rollout, on 1 of its replicas.
              description: At the same load, decode is slower than it was before. Roll back, or accept it with a new baseline.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpaceslowersincerestart
      - {eval_time: 34m, alertname: TokenpaceSlowerSinceRestart, exp_alerts: []}
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[40m]))
        eval_time: 40m
        exp_samples: [{labels: '{alertname="TokenpaceSlowerSinceRestart"}', value: 1}]
