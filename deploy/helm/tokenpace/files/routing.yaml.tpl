{{- /*
Grouping and inhibition, in the form of an AlertmanagerConfig. Helm and
deploy/generate both render this file; see rules.yaml.tpl.
*/ -}}
{{- $a := .Values.alerts -}}
{{- $fleet := join ", " $a.fleetLabels -}}
route:
  receiver: tokenpace-ticket
  matchers:
    - {name: alertname, matchType: =~, value: Tokenpace.+}
  # No instance: one notification lists every affected replica.
  groupBy: [alertname, {{ $fleet }}, gen_ai_request_model]
  groupWait: {{ $a.notify.groupWait }}
  groupInterval: {{ $a.notify.groupInterval }}
  repeatInterval: {{ $a.notify.ticketRepeat }}
  routes:
    - receiver: tokenpace-page
      matchers:
        - {name: severity, matchType: "=", value: critical}
      repeatInterval: {{ $a.notify.pageRepeat }}
inhibitRules:
  # A dead server or a starved sidecar explains what is measured there.
  - sourceMatch:
      - {name: alertname, matchType: =~, value: Tokenpace(UpstreamDown|SidecarStarved)}
    targetMatch:
      - {name: alertname, matchType: =~, value: Tokenpace(ITLDrift|Contended|Saturated|Degraded|QueueGrowing|StreamsStalled)}
    equal: [{{ $fleet }}, instance]
  # A verdict names the cause of its symptoms.
  - sourceMatch:
      - {name: alertname, matchType: =~, value: Tokenpace(EngineStalled|Contended|Saturated|Degraded|Failing)}
    targetMatch:
      - {name: alertname, matchType: =~, value: Tokenpace(ITLDrift|QueueGrowing)}
    equal: [{{ $fleet }}, instance, gen_ai_request_model]
  - sourceMatch:
      - {name: alertname, matchType: "=", value: TokenpaceGoodputBurnFast}
    targetMatch:
      - {name: alertname, matchType: "=", value: TokenpaceGoodputBurnSlow}
    equal: [{{ $fleet }}, gen_ai_request_model]
