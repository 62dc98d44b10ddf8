# Burn rates, at 60 requests a minute for each replica.
rule_files: [../rules.yaml]
evaluation_interval: 1m
tests:
  - name: two bad replicas are one critical alert, which clears with the short window
    interval: 1m
    input_series:
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+60x60
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+30x29 900+60x30
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+60x60
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+30x29 900+60x30
    alert_rule_test:
      - {eval_time: 15m, alertname: TokenpaceGoodputBurnFast, exp_alerts: []}
      - eval_time: 25m
        alertname: TokenpaceGoodputBurnFast
        exp_alerts:
          - exp_labels: {severity: critical, window: 1h, job: tokenpace, gen_ai_request_model: llama}
            exp_annotations:
              summary: 50% of requests to llama missed the objectives over 1h; 99% should meet them.
              description: Across all replicas, late and failed requests are using the error budget at a burn rate above 14.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacegoodputburnfast
      - {eval_time: 41m, alertname: TokenpaceGoodputBurnFast, exp_alerts: []}

  - name: a fleet with no good request yet has no series for them
    interval: 1m
    input_series:
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+60x30
    alert_rule_test:
      - eval_time: 25m
        alertname: TokenpaceGoodputBurnFast
        exp_alerts:
          - exp_labels: {severity: critical, window: 1h, job: tokenpace, gen_ai_request_model: llama}
            exp_annotations:
              summary: 100% of requests to llama missed the objectives over 1h; 99% should meet them.
              description: Across all replicas, late and failed requests are using the error budget at a burn rate above 14.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacegoodputburnfast

  - name: 10% takes the 6 hour tier
    interval: 1m
    input_series:
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+60x120
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+54x120
    alert_rule_test:
      - {eval_time: 100m, alertname: TokenpaceGoodputBurnFast, exp_alerts: []}
      - eval_time: 110m
        alertname: TokenpaceGoodputBurnFast
        exp_alerts:
          - exp_labels: {severity: critical, window: 6h, job: tokenpace, gen_ai_request_model: llama}
            exp_annotations:
              summary: 10% of requests to llama missed the objectives over 6h; 99% should meet them.
              description: Across all replicas, late and failed requests are using the error budget at a burn rate above 7.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacegoodputburnfast

  - name: a trickle of bad requests is quiet
    interval: 1m
    input_series:
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+0.5x180
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0x180
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[3h])
        eval_time: 3h
        exp_samples: []
