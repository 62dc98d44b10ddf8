# Cases that span many hours, evaluated less often so that they finish in seconds.
rule_files: [../rules.yaml]
evaluation_interval: 5m
tests:
  - name: 5% is only a warning
    interval: 1m
    input_series:
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+60x480
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+57x480
    alert_rule_test:
      - {eval_time: 6h, alertname: TokenpaceGoodputBurnSlow, exp_alerts: []}
      - {eval_time: 8h, alertname: TokenpaceGoodputBurnFast, exp_alerts: []}
      - eval_time: 8h
        alertname: TokenpaceGoodputBurnSlow
        exp_alerts:
          - exp_labels: {severity: warning, window: 1d, job: tokenpace, gen_ai_request_model: llama}
            exp_annotations:
              summary: 5% of requests to llama missed the objectives over 1d; 99% should meet them.
              description: Across all replicas, late and failed requests are using the error budget at a burn rate above 2.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacegoodputburnslow

  - name: 1.5% takes the 4 day tier
    interval: 1m
    input_series:
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+60x1650
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+59.1x1650
    alert_rule_test:
      - {eval_time: 26h, alertname: TokenpaceGoodputBurnSlow, exp_alerts: []}
      - eval_time: 27h30m
        alertname: TokenpaceGoodputBurnSlow
        exp_alerts:
          - exp_labels: {severity: warning, window: 4d, job: tokenpace, gen_ai_request_model: llama}
            exp_annotations:
              summary: 1.5% of requests to llama missed the objectives over 4d; 99% should meet them.
              description: Across all replicas, late and failed requests are using the error budget at a burn rate above 1.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacegoodputburnslow

  - name: half the budget is quiet
    interval: 1m
    input_series:
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+60x480
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+59.7x480
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[8h])
        eval_time: 8h
        exp_samples: []

  - name: a pod that moved to a slower node is judged against its predecessor
    interval: 1m
    input_series:
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="old", gen_ai_request_model="llama"}
        values: 0+120x1500 stale
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="old", gen_ai_request_model="llama"}
        values: 0+6000x1500 stale
      - series: tokenpace_baseline_info{job="tokenpace", instance="old", baseline_id="h100"}
        values: 1x1500 stale
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="new", gen_ai_request_model="llama"}
        values: _x1501 0+240x70
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="new", gen_ai_request_model="llama"}
        values: _x1501 0+6000x70
      - series: tokenpace_baseline_info{job="tokenpace", instance="new", baseline_id="h100"}
        values: _x1501 1x70
    alert_rule_test:
      - {eval_time: 25h, alertname: TokenpaceSlowerThanBestHours, exp_alerts: []}
      - {eval_time: 25h45m, alertname: TokenpaceSlowerThanBestHours, exp_alerts: []}
      - eval_time: 26h
        alertname: TokenpaceSlowerThanBestHours
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, gen_ai_request_model: llama, baseline_id: h100}
            exp_annotations:
              summary: llama (baseline h100) takes 2.00 times as long per token as in the past week's best hours with as much load.
              description: The replicas together are slower than their own history in Prometheus, whatever their sidecars have learned.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpaceslowerthanbesthours

  - name: other hardware under its own baseline id has no history yet
    interval: 1m
    input_series:
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="old", gen_ai_request_model="llama"}
        values: 0+120x1500 stale
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="old", gen_ai_request_model="llama"}
        values: 0+6000x1500 stale
      - series: tokenpace_baseline_info{job="tokenpace", instance="old", baseline_id="h100"}
        values: 1x1500 stale
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="new", gen_ai_request_model="llama"}
        values: _x1501 0+240x70
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="new", gen_ai_request_model="llama"}
        values: _x1501 0+6000x70
      - series: tokenpace_baseline_info{job="tokenpace", instance="new", baseline_id="l4"}
        values: _x1501 1x70
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[26h])
        eval_time: 26h
        exp_samples: []

  - name: three hours are not a history
    interval: 1m
    input_series:
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+120x179 21600+240x120
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+6000x300
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: 1x300
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[5h])
        eval_time: 5h
        exp_samples: []

  - name: a peak is held against the peak of the day before, not against the night
    interval: 1m
    input_series:
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+60x599 36300+360x179 100800+60x719 144300+360x179
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+3000x599 1806000+9000x179 3420000+3000x719 5586000+9000x179
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: 1x1680
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[28h]))
        eval_time: 28h
        exp_samples: []

  - name: clients that wait for each reply send less to a slow server
    interval: 1m
    input_series:
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+120x1580
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+6000x1500 9003000+3000x80
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: 1x1580
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[26h20m]))
        eval_time: 26h20m
        exp_samples: [{labels: '{alertname="TokenpaceSlowerThanBestHours"}', value: 1}]
