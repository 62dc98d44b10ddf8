package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/common"
)

func overview() *boardBuilder {
	const requests = "tokenpace_requests_total"
	return newDashboard("overview", "Overview", "Whether the server is overbooked, how fast it is, and what fails.", "now-30m").
		WithPanel(number("Verdict", "none",
			"The verdict of most concern among each model's replicas. Saturated: add replicas or admit less. Contended: look for other tenants or degraded hardware.",
			modelLegend, worstVerdict(model)).
			Span(full).Mappings(verdictWords(func(v verdict) string { return v.advice })).NoValue("No traffic seen yet").
			ColorMode(common.BigValueColorModeBackground).TextMode(common.BigValueTextModeValueAndName)).
		WithPanel(number("Replicas by verdict", count,
			"How many replicas hold each verdict, counted once for each model. One contended replica points at its node; all of them, at what they share.",
			"{{state}}", aggregate("sum", "state", ofModel("tokenpace_capacity_state"))+" > 0").
			TextMode(common.BigValueTextModeValueAndName)).
		WithPanel(number("Drift", times,
			"Time per token over its baseline, on the worst replica. 1 is the usual pace; a fuller batch raises it too.",
			"drift", aggregate("max", "", ofModel("tokenpace_itl_drift_ratio"))).Decimals(2)).
		WithPanel(number("Unexplained", times,
			"Time per token over what the same load took before, on the worst replica. From 1.2, by default, it is contended.",
			"unexplained", aggregate("max", "", ofModel("tokenpace_itl_unexplained_ratio"))).Decimals(2)).
		WithPanel(number("Queued", count,
			"The recent mean number of requests waiting for the server, over all replicas. Near 0 is well.",
			"queued", aggregate("sum", "", ofModel("tokenpace_queue_pressure_requests"))).Decimals(1)).
		WithPanel(number("Goodput now", share,
			"The share of recent requests that met both the TTFT and the TPOT objective. Higher is better.",
			"goodput", goodput("")).Decimals(1)).
		WithPanel(number("Output now", tokensPerSecond,
			"Tokens decoded each second over all streams: the work that the servers deliver.",
			"output", sumRate("", ofModel("tokenpace_decode_tokens_total"))).Decimals(0)).
		WithRow(row("Latency")).
		WithPanel(graph(third, "Time to first token (TTFT)", seconds,
			"How long a user waits before anything appears, for streams that ended well. If it rises while TPOT is flat, requests are queueing or prompts have grown.",
			percentiles(ttft)...)).
		WithPanel(graph(third, "Time per output token (TPOT)", seconds,
			"Each reply's mean time between tokens. It rises with the batch; the Stability dashboard tells whether load explains it.",
			percentiles(tpot)...)).
		WithPanel(graph(third, "Inter-token latency (ITL)", seconds,
			"Every single gap between tokens. A p99 far above the p50 means that streams stutter, often while other prompts are prefilled.",
			percentiles(itl)...)).
		WithRow(row("Throughput")).
		WithPanel(graph(third, "Tokens a second", tokensPerSecond,
			"Tokens of all requests, counted as each one ends. Output that stays flat while requests in flight rise means the server is at its limit.",
			series("output "+modelLegend, sumRate(model, ofModel("tokenpace_output_tokens_total"))),
			series("input "+modelLegend, sumRate(model, ofModel("tokenpace_input_tokens_total"))))).
		WithPanel(graph(third, "Speed of one stream", tokensPerSecond,
			"Tokens a second as one user sees them while a reply streams. Higher is better.",
			series(modelLegend, "1 / ("+pace(model, "")+" > 0)"))).
		WithPanel(stacked(graph(third, "Requests in flight", count,
			"Waiting requests have no first token yet, and include non-streamed calls throughout. A growing band of them is a queue.",
			series("{{stage}}", aggregate("sum", "stage", ofModel("tokenpace_active_requests")))))).
		WithRow(row("Goodput and errors")).
		WithPanel(graph(third, "Goodput", share,
			"The share of requests that met --slo.ttft and --slo.tpot. Failed requests count against it; rejected ones do not count.",
			series(modelLegend, goodput(model))).Max(1)).
		WithPanel(stacked(graph(third, "Requests by outcome", requestsPerSecond,
			"Every request that ended. Rejected is a 4xx, throttled a 429, cancelled a client that left, and interrupted a stream that the server cut short.",
			series("{{outcome}}", sumRate("outcome", ofModel(requests)))))).
		WithPanel(graph(third, "Errors", share,
			"The share of requests that the server failed, throttled or cut short. All three should stay at 0.",
			series("{{outcome}}", sumRate("outcome", ofModel(requests, `outcome=~"error|throttled|interrupted"`))+
				" / on () group_left () ("+sumRate("", ofModel(requests, `outcome!="rejected"`))+" > 0)")).AxisSoftMax(.05))
}
