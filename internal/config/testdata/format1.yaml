# Every key of format 1.
version: 1
measure: true
slo:
  ttft: 1500ms
  tpot: 50ms
unexplained_ratio: 1.3
stall_threshold: 2s
models:
  meta-llama/Llama-3.1-8B:
    slo:
      tpot: 20ms
    baseline_tpot: 12ms
  "qwen3:8b":
    measure: false
