{{- /*
The Prometheus rules. Helm and deploy/generate both render this file, so it may use
only the functions of text/template, with `list` and `join`. Prometheus's own
templates are written between double square brackets.
*/ -}}
{{- $a := .Values.alerts -}}
{{- $s := $a.selector -}}
{{- $fleet := join ", " $a.fleetLabels -}}
{{- $model := printf "%s, gen_ai_request_model" $fleet -}}
{{- $peers := printf "%s, baseline_id" $model -}}
{{- $instance := printf "%s, instance" $fleet -}}
{{- $replica := printf "%s, instance" $model -}}

{{- /* The increase of a counter that may first appear at 1, which increase() would miss. */ -}}
{{- define "tokenpace.increase" -}}
{{- $series := printf "%s{%s}" (index . 0) (index . 1) -}}
{{- $window := index . 2 -}}
(
            ({{ $series }} unless {{ $series }} offset {{ $window }})
              and on (job, instance) tokenpace_build_info{ {{- index . 1 -}} } offset {{ $window }}
            or increase({{ $series }}[{{ $window }}])
          )
{{- end -}}

{{- /* Opens a block in which the dot is a gauge's value for the alert's replica and model. */ -}}
{{- define "tokenpace.withGauge" -}}
[[ range printf "max({{ . }}{job=%q, instance=%q, gen_ai_request_model=%q})" $labels.job $labels.instance $labels.gen_ai_request_model | query ]]
{{- end -}}

{{- $who := "[[ $labels.gen_ai_request_model ]] on [[ $labels.instance ]]" -}}
groups:
  - name: tokenpace-verdicts
    interval: {{ $a.intervalSeconds }}s
    rules:
      - alert: TokenpaceITLDrift
        expr: |
          max by ({{ $replica }}) (tokenpace_itl_drift_ratio{ {{- $s -}} }) > {{ $a.drift.ratio }}
          unless on ({{ $replica }}) tokenpace_capacity_state{ {{- $s }}, state=~"idle|learning"} == 1
        for: {{ $a.drift.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $who }} takes [[ printf "%.2f" $value ]] times its usual time per token
            {{- template "tokenpace.withGauge" "tokenpace_itl_pace_seconds" }}, now [[ humanizeDuration .Value ]][[ end ]].
          description: Streams are slower than this server's baseline, through its own load or another cause.
          runbook_url: {{ $a.runbookURL }}#tokenpaceitldrift

      # A queue alone can make a server contended while the ratio is unknown. The value is then 0.
      - alert: TokenpaceContended
        expr: |
          (
            max by ({{ $replica }}) (tokenpace_itl_unexplained_ratio{ {{- $s -}} })
            or 0 * max by ({{ $replica }}) (tokenpace_capacity_state{ {{- $s -}} })
          )
          and on ({{ $replica }}) tokenpace_capacity_state{ {{- $s }}, state="contended"} == 1
        for: {{ $a.contended.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $who }} is contended[[ if $value ]], at [[ printf "%.2f" $value ]] times the time per token that its load explains[[ end ]]
            {{- template "tokenpace.withGauge" "tokenpace_queue_pressure_requests" }}, with [[ printf "%.1f" .Value ]] requests queued[[ end ]].
          description: The traffic that this sidecar sees does not explain the slowness. Suspect other tenants or degraded hardware.
          runbook_url: {{ $a.runbookURL }}#tokenpacecontended

      - alert: TokenpaceSaturated
        expr: |
          (
            max by ({{ $replica }}) (tokenpace_queue_pressure_requests{ {{- $s -}} })
            or 0 * max by ({{ $replica }}) (tokenpace_capacity_state{ {{- $s -}} })
          )
          and on ({{ $replica }}) tokenpace_capacity_state{ {{- $s }}, state="saturated"} == 1
        for: {{ $a.saturated.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $who }} is saturated[[ if $value ]], with [[ printf "%.1f" $value ]] requests queued[[ end ]]
            {{- template "tokenpace.withGauge" "tokenpace_itl_pace_seconds" }}, at [[ humanizeDuration .Value ]] a token[[ end ]].
          description: The traffic that this sidecar sees is more than the server can carry. Add replicas or admit less.
          runbook_url: {{ $a.runbookURL }}#tokenpacesaturated

      - alert: TokenpaceQueueGrowing
        expr: |
          max by ({{ $replica }}) (
            tokenpace_queue_pressure_requests{ {{- $s -}} } >= {{ $a.queue.requests }}
            and
              avg_over_time(tokenpace_queue_pressure_requests{ {{- $s -}} }[{{ $a.queue.window }}])
              - avg_over_time(tokenpace_queue_pressure_requests{ {{- $s -}} }[{{ $a.queue.window }}] offset {{ $a.queue.window }})
              >= {{ $a.queue.growth }}
          )
        for: {{ $a.queue.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $who }} has [[ printf "%.1f" $value ]] requests queued, and the queue has grown for {{ $a.queue.for }}.
          description: Requests arrive faster than the server finishes them, so time to first token keeps rising.
          runbook_url: {{ $a.runbookURL }}#tokenpacequeuegrowing

      - alert: TokenpaceStreamsStalled
        expr: |
          sum by ({{ $replica }}) (
            avg_over_time(tokenpace_stalled_streams{ {{- $s -}} }[5m]) and tokenpace_stalled_streams{ {{- $s -}} }
          ) >= {{ $a.stalled.streams }}
        for: {{ $a.stalled.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $who }} has had [[ printf "%.1f" $value ]] stalled streams on average over 5 minutes.
          description: Replies have begun and then gone silent for longer than --stall-threshold.
          runbook_url: {{ $a.runbookURL }}#tokenpacestreamsstalled

  # These need no baseline in the sidecar, so they still work for a pod that has just moved.
  - name: tokenpace-history
    interval: {{ $a.intervalSeconds }}s
    rules:
      {{- range list "seconds" "tokens" }}
      - record: instance:tokenpace_decode_{{ . }}:rate10m
        expr: |
          sum by ({{ $replica }}) (rate(tokenpace_decode_{{ . }}_total{ {{- $s -}} }[10m]))
          * on ({{ $instance }}) group_left (baseline_id)
            topk by ({{ $instance }}) (1, tokenpace_baseline_info{ {{- $s -}} })
      - record: baseline:tokenpace_decode_{{ . }}:rate10m
        expr: sum by ({{ $peers }}) (instance:tokenpace_decode_{{ . }}:rate10m)
      {{- end }}

      # Only replicas with traffic, whose sidecar is past its warm-up.
      - record: instance:tokenpace_warm_decode_tokens:rate10m
        expr: |
          instance:tokenpace_decode_tokens:rate10m >= {{ $a.minTokenRate }}
          and on ({{ $replica }}) tokenpace_decode_tokens_total{ {{- $s -}} } offset {{ $a.warmUp }} > 0
          and on ({{ $replica }}) resets(tokenpace_decode_tokens_total{ {{- $s -}} }[{{ $a.warmUp }}]) == 0
      - record: baseline:tokenpace_pace_seconds:ratio_rate10m
        expr: |
          sum by ({{ $peers }}) (instance:tokenpace_decode_seconds:rate10m and instance:tokenpace_warm_decode_tokens:rate10m)
          / sum by ({{ $peers }}) (instance:tokenpace_warm_decode_tokens:rate10m)
      - record: baseline:tokenpace_pace_seconds:ratio_rate1h
        expr: |
          sum_over_time(baseline:tokenpace_decode_seconds:rate10m[1h])
          / sum_over_time(baseline:tokenpace_decode_tokens:rate10m[1h])
          and baseline:tokenpace_decode_tokens:rate10m >= {{ $a.minTokenRate }}
      - record: baseline:tokenpace_pace_seconds:best_hours7d
        expr: |
          quantile_over_time({{ $a.week.quantile }}, baseline:tokenpace_pace_seconds:ratio_rate1h[7d])
          {{- if $a.week.minHours }}
          and count_over_time(baseline:tokenpace_pace_seconds:ratio_rate1h[7d:5m]) * 5 >= {{ $a.week.minHours }} * 60
          {{- end }}

      - alert: TokenpaceSlowerThanBestHours
        expr: |
          baseline:tokenpace_pace_seconds:ratio_rate10m / baseline:tokenpace_pace_seconds:best_hours7d > {{ $a.week.ratio }}
        for: {{ $a.week.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            [[ $labels.gen_ai_request_model ]] (baseline [[ $labels.baseline_id ]]) takes [[ printf "%.2f" $value ]] times
            as long per token as in the best hours of the past week.
          description: The replicas together are slower than their own history in Prometheus, whatever their sidecars have learned.
          runbook_url: {{ $a.runbookURL }}#tokenpaceslowerthanbesthours

      # A replica's pace over that of all the others together.
      - record: instance:tokenpace_pace_to_peers:ratio_rate10m
        expr: |
          (instance:tokenpace_decode_seconds:rate10m / instance:tokenpace_warm_decode_tokens:rate10m)
          / (
            (baseline:tokenpace_decode_seconds:rate10m - on ({{ $peers }}) group_right () instance:tokenpace_decode_seconds:rate10m)
            / ((baseline:tokenpace_decode_tokens:rate10m - on ({{ $peers }}) group_right () instance:tokenpace_decode_tokens:rate10m) >= {{ $a.minTokenRate }})
          )

      - alert: TokenpaceReplicaSlowerThanPeers
        expr: |
          max by ({{ $peers }}) (instance:tokenpace_pace_to_peers:ratio_rate10m) > {{ $a.peers.ratio }}
        for: {{ $a.peers.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            The slowest replica of [[ $labels.gen_ai_request_model ]] (baseline [[ $labels.baseline_id ]])
            {{- "" }}[[ range printf "topk(1, instance:tokenpace_pace_to_peers:ratio_rate10m{ {{- range $a.fleetLabels }}{{ . }}=%q, {{ end }}gen_ai_request_model=%q, baseline_id=%q})"
            {{- range $a.fleetLabels }} $labels.{{ . }}{{ end }} $labels.gen_ai_request_model $labels.baseline_id | query ]], [[ .Labels.instance ]],[[ end ]]
            takes [[ printf "%.2f" $value ]] times as long per token as its peers.
          description: Replicas with one model and baseline id should keep the same pace. Suspect the slow one's node, or uneven routing.
          runbook_url: {{ $a.runbookURL }}#tokenpacereplicaslowerthanpeers

  - name: tokenpace-goodput
    interval: {{ $a.intervalSeconds }}s
    rules:
      # Long windows add up these two, which costs less than reading days of every pod's series.
      - record: model:tokenpace_slo_requests:rate5m
        expr: sum by ({{ $model }}) (rate(tokenpace_slo_requests_total{ {{- $s -}} }[5m]))
      - record: model:tokenpace_slo_bad_requests:rate5m
        expr: |
          clamp_min(
            model:tokenpace_slo_requests:rate5m - sum by ({{ $model }}) (rate(tokenpace_slo_good_requests_total{ {{- $s -}} }[5m])),
            0
          )
          or model:tokenpace_slo_requests:rate5m
      - record: model:tokenpace_slo_busy:bool
        expr: model:tokenpace_slo_requests:rate5m >= bool {{ $a.minRequestRate }}
      {{- range list (list "Fast" "critical" $a.goodput.fast) (list "Slow" "warning" $a.goodput.slow) }}
      {{- $speed := index . 0 }}
      {{- $severity := index . 1 }}
      {{- range index . 2 }}

      - alert: TokenpaceGoodputBurn{{ $speed }}
        expr: |
          {{- $limit := printf "%v * (1 - %v)" .factor $a.goodput.objective }}
          sum_over_time(model:tokenpace_slo_bad_requests:rate5m[{{ .long }}]) / sum_over_time(model:tokenpace_slo_requests:rate5m[{{ .long }}]) > {{ $limit }}
          and sum_over_time(model:tokenpace_slo_bad_requests:rate5m[{{ .short }}]) / sum_over_time(model:tokenpace_slo_requests:rate5m[{{ .short }}]) > {{ $limit }}
          and sum_over_time(model:tokenpace_slo_busy:bool[{{ .long }}:{{ $a.intervalSeconds }}s]) * {{ $a.intervalSeconds }} >= {{ .minMinutes }} * 60
          and model:tokenpace_slo_requests:rate5m > 0
        for: {{ .for }}
        labels:
          severity: {{ $severity }}
          window: {{ .long }}
        annotations:
          summary: >-
            [[ humanizePercentage $value ]] of requests to [[ $labels.gen_ai_request_model ]] missed the objectives over {{ .long }};
            [[ humanizePercentage {{ $a.goodput.objective }} ]] should meet them.
          description: Across all replicas, late and failed requests are using the error budget at a burn rate above {{ .factor }}.
          runbook_url: {{ $a.runbookURL }}#tokenpacegoodputburn{{ if eq $speed "Fast" }}fast{{ else }}slow{{ end }}
      {{- end }}
      {{- end }}

  - name: tokenpace-failures
    interval: {{ $a.intervalSeconds }}s
    rules:
      # A rejected request is the client's mistake, and says nothing about the server.
      - record: model:tokenpace_requests:rate5m
        expr: sum by ({{ $model }}) (rate(tokenpace_requests_total{ {{- $s }}, outcome!="rejected"}[5m]))

      - alert: TokenpaceErrors
        expr: |
          sum by ({{ $model }}) (rate(tokenpace_requests_total{ {{- $s }}, outcome="error"}[5m]))
          / (model:tokenpace_requests:rate5m >= {{ $a.minRequestRate }}) > {{ $a.errors.ratio }}
          and model:tokenpace_requests:rate5m offset {{ $a.warmUp }}
        for: {{ $a.errors.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            [[ humanizePercentage $value ]] of requests to [[ $labels.gen_ai_request_model ]] end in an error.
          description: The server answers with a 5xx, sends an error inside a stream, or cannot be reached.
          runbook_url: {{ $a.runbookURL }}#tokenpaceerrors

      - alert: TokenpaceStreamsTruncated
        expr: |
          sum by ({{ $model }}) (rate(tokenpace_requests_total{ {{- $s }}, outcome="interrupted"}[5m]))
          / (model:tokenpace_requests:rate5m >= {{ $a.minRequestRate }}) > {{ $a.truncated.ratio }}
          and model:tokenpace_requests:rate5m offset {{ $a.warmUp }}
        for: {{ $a.truncated.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            [[ humanizePercentage $value ]] of replies from [[ $labels.gen_ai_request_model ]] are cut short.
          description: The server stops streams with no finish signal. Clients see a 200 and half an answer.
          runbook_url: {{ $a.runbookURL }}#tokenpacestreamstruncated

      # Requests that got no reply, where none succeeded. Health checks through the sidecar count too.
      - record: instance:tokenpace_upstream_down:failures
        expr: |
          sum by ({{ $instance }}) {{ template "tokenpace.increase" list "tokenpace_upstream_failures_total" $s $a.upstreamDown.window }} > 0
          unless on ({{ $instance }}) rate(tokenpace_requests_total{ {{- $s }}, outcome="ok"}[{{ $a.upstreamDown.window }}]) > 0

      # A server that has never answered may still be loading its model.
      - alert: TokenpaceUpstreamDown
        expr: |
          instance:tokenpace_upstream_down:failures
          and on ({{ $instance }}) (
            tokenpace_requests_total{ {{- $s }}, outcome="ok"} > 0
            or instance:tokenpace_upstream_down:failures offset {{ $a.startUp }}
          )
        for: {{ $a.upstreamDown.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            The server behind [[ $labels.instance ]] is down: [[ printf "%.0f" $value ]] requests got no reply in {{ $a.upstreamDown.window }}, and none succeeded.
          description: The sidecar is running, and answers 502 or 503 because its upstream does not.
          runbook_url: {{ $a.runbookURL }}#tokenpaceupstreamdown

  - name: tokenpace-sidecar
    interval: {{ $a.intervalSeconds }}s
    rules:
      # A pod that is removed takes its `up` series with it, so scaling down is quiet.
      - alert: TokenpaceSidecarAbsent
        expr: |
          max by ({{ $instance }}) (
            up{ {{- $s -}} } == 0
            and (max_over_time(up{ {{- $s -}} }[1d]) == 1 or up{ {{- $s -}} } offset {{ $a.startUp }})
          )
          {{- if $a.absent.neverZero }}
          or absent(tokenpace_build_info{ {{- $s -}} })
          {{- end }}
        for: {{ $a.absent.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            No metrics from [[ or $labels.instance "any sidecar" ]] for {{ $a.absent.for }}.
          description: The sidecar is down or cannot be scraped. While it is down, so is the traffic through it.
          runbook_url: {{ $a.runbookURL }}#tokenpacesidecarabsent

      - alert: TokenpaceSidecarStarved
        expr: |
          sum by ({{ $instance }}) {{ template "tokenpace.increase" list "tokenpace_starved_seconds_total" $s "5m" }} / 300 > {{ $a.starved.ratio }}
        for: {{ $a.starved.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            The sidecar [[ $labels.instance ]] gets no CPU for [[ humanizePercentage $value ]] of the time.
          description: It delays the streams that it forwards, and leaves that time out of its measurements.
          runbook_url: {{ $a.runbookURL }}#tokenpacesidecarstarved

      - alert: TokenpaceMeasuringFailures
        expr: |
          sum by ({{ $instance }}, reason) {{ template "tokenpace.increase" list "tokenpace_measure_failures_total" $s "5m" }} / 300
          / on ({{ $instance }}) group_left ()
            (sum by ({{ $instance }}) (rate(tokenpace_requests_total{ {{- $s -}} }[5m])) >= {{ $a.minRequestRate }})
          > {{ $a.measuring.ratio }}
        for: {{ $a.measuring.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            The sidecar [[ $labels.instance ]] cannot fully measure [[ humanizePercentage $value ]] of requests ([[ $labels.reason ]]).
          description: Traffic is forwarded as usual, but the metrics and verdicts miss part of it.
          runbook_url: {{ $a.runbookURL }}#tokenpacemeasuringfailures

      - alert: TokenpaceSheddingRequests
        expr: |
          sum by ({{ $instance }}) {{ template "tokenpace.increase" list "tokenpace_shed_requests_total" $s "5m" }} > 0
        for: {{ $a.shedding.for }}
        labels:
          severity: warning
        annotations:
          summary: >-
            The sidecar [[ $labels.instance ]] refused [[ printf "%.0f" $value ]] requests in 5 minutes.
          description: It holds as many requests as --limits.in-flight allows, and answers further ones with a 503.
          runbook_url: {{ $a.runbookURL }}#tokenpacesheddingrequests
