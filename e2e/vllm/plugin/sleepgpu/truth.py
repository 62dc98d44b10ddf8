"""Writes down vLLM's own times for each request."""

import json
import os
from pathlib import Path

from vllm.v1.engine import FinishReason
from vllm.v1.engine.output_processor import OutputProcessor, RequestState
from vllm.v1.metrics.stats import IterationStats


def record() -> None:
    """vLLM's stat loggers get these times without the request's id, so this wraps the method that computes them."""
    path = os.environ.get("SLEEPGPU_TRUTH")
    if not path:
        return
    compute = OutputProcessor._update_stats_from_finished
    out = Path(path).open("a", buffering=1)  # noqa: SIM115 - it stays open for as long as the server runs

    def compute_and_write(
        self: OutputProcessor, state: RequestState, reason: FinishReason | None, iteration: IterationStats | None
    ) -> None:
        compute(self, state, reason, iteration)
        if iteration is None:
            return
        done = iteration.finished_requests[-1]
        times = {
            "id": state.request_id,
            "queue": done.queued_time,
            "prefill": done.prefill_time,
            "decode": done.decode_time,
            "input_tokens": done.num_prompt_tokens,
            "output_tokens": done.num_generation_tokens,
        }
        out.write(json.dumps(times) + "\n")

    OutputProcessor._update_stats_from_finished = compute_and_write
