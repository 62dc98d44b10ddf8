# Ordinary events in which no alert may fire.
rule_files: [../rules.yaml]
evaluation_interval: 1m
tests:
  - name: an idle server
    interval: 1m
    input_series:
      - series: up{job="tokenpace", instance="a"}
        values: 1x180
      - series: tokenpace_build_info{job="tokenpace", instance="a"}
        values: 1x180
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="idle"}
        values: 1x180
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="contended"}
        values: 0x180
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="saturated"}
        values: 0x180
      - series: tokenpace_itl_drift_ratio{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 1.8x180
      - series: tokenpace_queue_pressure_requests{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0x180
      - series: tokenpace_stalled_streams{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0x180
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 50x180
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 900x180
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: 1x180
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 40x180
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 10x180
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="ok"}
        values: 10x180
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="error"}
        values: 30x180
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="interrupted"}
        values: 5x180
      - series: tokenpace_upstream_failures_total{job="tokenpace", instance="a", reason="unreachable"}
        values: 30x180
      - series: tokenpace_shed_requests_total{job="tokenpace", instance="a"}
        values: 4x180
      - series: tokenpace_starved_seconds_total{job="tokenpace", instance="a"}
        values: 9x180
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[3h])
        eval_time: 3h
        exp_samples: []

  - name: a new server takes 12 minutes to pull images, 20 to load the model, and 4 of late replies
    interval: 1m
    input_series:
      - series: up{job="tokenpace", instance="a"}
        values: 0x11 1x108
      - series: tokenpace_build_info{job="tokenpace", instance="a"}
        values: _x12 1x108
      - series: tokenpace_upstream_failures_total{job="tokenpace", instance="a", reason="unreachable"}
        values: _x12 0+6x19 120x88
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="learning"}
        values: _x32 1x9 0x78
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="ok"}
        values: _x32 0+60x88
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: _x32 0+60x88
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: _x32 0x4 60+60x83
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: _x32 0+360x3 1440+120x84
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: _x32 0+6000x88
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: _x12 1x108
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[2h])
        eval_time: 2h
        exp_samples: []

  - name: a rollout, in which each new pod is three times slower for 5 minutes
    interval: 1m
    input_series:
      - series: up{job="tokenpace", instance="old-1"}
        values: 1x60 stale
      - series: tokenpace_build_info{job="tokenpace", instance="old-1"}
        values: 1x60 stale
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="old-1", gen_ai_request_model="llama"}
        values: 0+120x60 stale
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="old-1", gen_ai_request_model="llama"}
        values: 0+6000x60 stale
      - series: tokenpace_baseline_info{job="tokenpace", instance="old-1", baseline_id="h100"}
        values: 1x60 stale
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="old-1", gen_ai_request_model="llama"}
        values: 0+60x60 stale
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="old-1", gen_ai_request_model="llama"}
        values: 0+60x60 stale
      - series: tokenpace_requests_total{job="tokenpace", instance="old-1", gen_ai_request_model="llama", outcome="ok"}
        values: 0+60x60 stale
      - series: up{job="tokenpace", instance="old-2"}
        values: 1x72 stale
      - series: tokenpace_build_info{job="tokenpace", instance="old-2"}
        values: 1x72 stale
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="old-2", gen_ai_request_model="llama"}
        values: 0+120x72 stale
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="old-2", gen_ai_request_model="llama"}
        values: 0+6000x72 stale
      - series: tokenpace_baseline_info{job="tokenpace", instance="old-2", baseline_id="h100"}
        values: 1x72 stale
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="old-2", gen_ai_request_model="llama"}
        values: 0+60x72 stale
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="old-2", gen_ai_request_model="llama"}
        values: 0+60x72 stale
      - series: tokenpace_requests_total{job="tokenpace", instance="old-2", gen_ai_request_model="llama", outcome="ok"}
        values: 0+60x72 stale
      - series: up{job="tokenpace", instance="new-1"}
        values: _x60 1x90
      - series: tokenpace_build_info{job="tokenpace", instance="new-1"}
        values: _x60 1x90
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="new-1", gen_ai_request_model="llama"}
        values: _x60 0+360x4 1800+120x85
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="new-1", gen_ai_request_model="llama"}
        values: _x60 0+6000x4 30000+6000x85
      - series: tokenpace_baseline_info{job="tokenpace", instance="new-1", baseline_id="h100"}
        values: _x60 1x90
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="new-1", gen_ai_request_model="llama"}
        values: _x60 0+60x4 300+60x85
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="new-1", gen_ai_request_model="llama"}
        values: _x60 0+30x4 150+60x85
      - series: tokenpace_requests_total{job="tokenpace", instance="new-1", gen_ai_request_model="llama", outcome="ok"}
        values: _x60 0+57x4 285+60x85
      - series: tokenpace_requests_total{job="tokenpace", instance="new-1", gen_ai_request_model="llama", outcome="error"}
        values: _x60 0+3x4 15+0x85
      - series: up{job="tokenpace", instance="new-2"}
        values: _x72 1x78
      - series: tokenpace_build_info{job="tokenpace", instance="new-2"}
        values: _x72 1x78
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="new-2", gen_ai_request_model="llama"}
        values: _x72 0+360x4 1800+120x73
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="new-2", gen_ai_request_model="llama"}
        values: _x72 0+6000x4 30000+6000x73
      - series: tokenpace_baseline_info{job="tokenpace", instance="new-2", baseline_id="h100"}
        values: _x72 1x78
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="new-2", gen_ai_request_model="llama"}
        values: _x72 0+60x4 300+60x73
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="new-2", gen_ai_request_model="llama"}
        values: _x72 0+30x4 150+60x73
      - series: tokenpace_requests_total{job="tokenpace", instance="new-2", gen_ai_request_model="llama", outcome="ok"}
        values: _x72 0+57x4 285+60x73
      - series: tokenpace_requests_total{job="tokenpace", instance="new-2", gen_ai_request_model="llama", outcome="error"}
        values: _x72 0+3x4 15+0x73
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[150m])
        eval_time: 150m
        exp_samples: []

  - name: a scale to zero, just as things go wrong
    interval: 1m
    input_series:
      - series: up{job="tokenpace", instance="a"}
        values: 1x59 0 stale
      - series: tokenpace_build_info{job="tokenpace", instance="a"}
        values: 1x59 stale
      - series: tokenpace_capacity_state{job="tokenpace", instance="a", gen_ai_request_model="llama", state="contended"}
        values: 0x56 1x2 stale
      - series: tokenpace_stalled_streams{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0x58 9 stale
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="ok"}
        values: 0+60x57 3420x1 stale
      - series: tokenpace_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama", outcome="interrupted"}
        values: 0x57 60 120 stale
      - series: tokenpace_upstream_failures_total{job="tokenpace", instance="a", reason="unreachable"}
        values: _x58 20 40 stale
      - series: tokenpace_slo_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+60x59 stale
      - series: tokenpace_slo_good_requests_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+60x57 3420x1 stale
      - series: tokenpace_decode_seconds_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+120x59 stale
      - series: tokenpace_decode_tokens_total{job="tokenpace", instance="a", gen_ai_request_model="llama"}
        values: 0+6000x59 stale
      - series: tokenpace_baseline_info{job="tokenpace", instance="a", baseline_id="h100"}
        values: 1x59 stale
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[3h])
        eval_time: 3h
        exp_samples: []
