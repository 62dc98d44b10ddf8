apiVersion: v2
name: tokenpace
description: A gateway that measures an LLM inference server, with its alerts and dashboards.
type: application
version: 0.1.0
home: https://github.com/tokenpace/tokenpace
keywords: [llm, inference, latency, prometheus, grafana]
