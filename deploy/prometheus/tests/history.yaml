# Alerts from the decode counters alone. 6000 tokens in 120 s of decoding is 20 ms a token.
rule_files: [../rules.yaml]
evaluation_interval: 1m
tests:
  - name: one slow replica of three is named in the summary, not in the labels
    interval: 1m
    input_series:
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+120x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: 1x60
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+120x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="b", baseline_id="h100"}
        values: 1x60
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="c", gen_ai_request_model="llama"}
        values: 0+180x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="c", gen_ai_request_model="llama"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="c", baseline_id="h100"}
        values: 1x60
    alert_rule_test:
      - {eval_time: 30m, alertname: TokenpaceReplicaSlowerThanPeers, exp_alerts: []}
      - eval_time: 40m
        alertname: TokenpaceReplicaSlowerThanPeers
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenpace, gen_ai_request_model: llama, baseline_id: h100}
            exp_annotations:
              summary: The slowest replica of llama (baseline h100), c, takes 1.50 times as long per token as its peers, with no more load.
              description: Replicas with one model, provider and baseline id should keep the same pace. Suspect the slow one's node.
              runbook_url: https://github.com/tokenpace/tokenpace/blob/main/docs/alerts.md#tokenpacereplicaslowerthanpeers

  - name: an idle replica, or one with another baseline id, is no peer
    interval: 1m
    input_series:
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+120x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: 1x60
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="idle", gen_ai_request_model="llama"}
        values: 0+0.01x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="idle", gen_ai_request_model="llama"}
        values: 0+5x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="idle", baseline_id="h100"}
        values: 1x60
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+360x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="b", baseline_id="l4"}
        values: 1x60
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[60m])
        eval_time: 60m
        exp_samples: []

  - name: a replica that the router favours is slower through its load
    interval: 1m
    input_series:
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+120x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: 1x60
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+120x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="b", baseline_id="h100"}
        values: 1x60
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="hot", gen_ai_request_model="llama"}
        values: 0+600x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="hot", gen_ai_request_model="llama"}
        values: 0+18000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="hot", baseline_id="h100"}
        values: 1x60
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[60m]))
        eval_time: 60m
        exp_samples: []

  - name: so is one that gets the long prompts
    interval: 1m
    input_series:
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+120x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: 1x60
      - series: tokenpace_input_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+9000x60
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+180x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="b", baseline_id="h100"}
        values: 1x60
      - series: tokenpace_input_tokens_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+90000x60
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[60m]))
        eval_time: 60m
        exp_samples: []

  - name: a slow replica gets fewer requests from a router that evens out streams
    interval: 1m
    input_series:
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+120x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: 1x60
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+120x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+3000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="b", baseline_id="h100"}
        values: 1x60
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[60m]))
        eval_time: 60m
        exp_samples: [{labels: '{alertname="TokenpaceReplicaSlowerThanPeers"}', value: 1}]

  - name: two providers are no peers
    interval: 1m
    input_series:
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama", gen_ai_provider_name="groq"}
        values: 0+120x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama", gen_ai_provider_name="groq"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: 1x60
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="b", gen_ai_request_model="llama", gen_ai_provider_name="openai"}
        values: 0+480x60
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="b", gen_ai_request_model="llama", gen_ai_provider_name="openai"}
        values: 0+6000x60
      - series: tokenpace_baseline_info{job="tokenpace", instance="b", baseline_id="h100"}
        values: 1x60
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[60m]))
        eval_time: 60m
        exp_samples: []

  - name: a contended replica is told of once
    interval: 1m
    input_series:
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+120x90
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+6000x90
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: 1x90
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+120x29 3960+480x29 18000+120x30
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="b", gen_ai_request_model="llama"}
        values: 0+6000x90
      - series: tokenpace_baseline_info{job="tokenpace", instance="b", baseline_id="h100"}
        values: 1x90
      - series: tokenpace_capacity_state{job="tokenpace", instance="b", gen_ai_request_model="llama", state="contended"}
        values: 0x29 1x29 0x30
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[90m]))
        eval_time: 90m
        exp_samples: [{labels: '{alertname="TokenpaceContended"}', value: 1}]
