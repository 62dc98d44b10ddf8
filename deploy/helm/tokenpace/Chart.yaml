apiVersion: v2
name: tokenpace
description: Measures LLM inference servers through a gateway, their own metrics or probes, with alerts and dashboards.
type: application
version: 0.2.0
home: https://github.com/tokenpace/tokenpace
keywords: [llm, inference, latency, prometheus, grafana]
