"""Stands in for the GPU: sleeps for as long as the scheduled batch would take, and makes tokens up."""

import ctypes
import json
import os
import random
import signal
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from tokenizers import Tokenizer
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.executor.abstract import Executor
from vllm.v1.kv_cache_interface import FullAttentionSpec
from vllm.v1.outputs import ModelRunnerOutput

KV_TOKENS = 400_000  # --num-gpu-blocks-override makes it smaller
PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Costs:
    """The made-up time of a step, in seconds."""

    base: float = 0.030
    per_stream: float = 0.0004
    per_context_token: float = 2e-7
    per_prompt_token: float = 0.00015
    noise: float = 0.03  # standard deviation, as a share of the step
    slowdown: float = 1.0

    def seconds(self, streams: int, context: int, prompt: int) -> float:
        work = self.per_stream * streams + self.per_context_token * context + self.per_prompt_token * prompt
        return (self.base + work) * self.slowdown


@dataclass
class Sequence:
    prompt: int
    known: int  # prompt and output tokens so far
    script: list[int] | None


class SleepExecutor(Executor):
    uses_ray = False

    def _init_executor(self) -> None:
        # The engine's process would outlive an API server that is killed.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        self.tokenizer = Tokenizer.from_file(str(Path(self.model_config.model) / "tokenizer.json"))
        vocabulary: dict[str, int] = self.tokenizer.get_vocab()
        self.words = sorted(token for word, token in vocabulary.items() if len(word) == 4 and word[0] == "Ġ")
        self.end_token = vocabulary["<|im_end|>"]
        self.cache = FullAttentionSpec(
            block_size=self.cache_config.block_size, num_kv_heads=1, head_size=64, dtype=torch.float16, use_mla=False
        )
        self.sequences: dict[str, Sequence] = {}
        self.random = random.Random(0)
        self.control = os.environ.get("SLEEPGPU_CONTROL")
        self.gpu = ThreadPoolExecutor(1) if self.scheduler_config.async_scheduling else None

    @property
    def max_concurrent_batches(self) -> int:
        return 2 if self.scheduler_config.async_scheduling else 1

    def collective_rpc(
        self, method: str, timeout: object = None, args: object = (), kwargs: object = None
    ) -> list[object]:
        answers = {
            "get_supported_tasks": ("generate",),
            "get_kv_cache_spec": {"layer": self.cache},
            "determine_available_memory": KV_TOKENS // self.cache.block_size * self.cache.page_size_bytes,
        }
        return [answers.get(method)]

    def check_health(self) -> None:
        pass

    def execute_model(self, batch: SchedulerOutput) -> ModelRunnerOutput | Future[ModelRunnerOutput]:
        return self.gpu.submit(self.step, batch) if self.gpu else self.step(batch)

    def costs(self) -> Costs:
        """Whoever writes the file must replace it whole, by renaming."""
        if self.control and Path(self.control).exists():
            return Costs(**json.loads(Path(self.control).read_text()))
        return Costs()

    def admit(self, batch: SchedulerOutput) -> dict[str, int]:
        """Notes the batch's new and finished requests, and gives the tokens that each has computed."""
        for request_id in batch.finished_req_ids:
            self.sequences.pop(request_id, None)
        running = batch.scheduled_cached_reqs
        computed: dict[str, int] = dict(zip(running.req_ids, running.num_computed_tokens, strict=True))
        for request in batch.scheduled_new_reqs:
            say = (request.sampling_params.extra_args or {}).get("say")
            script = None if say is None else self.tokenizer.encode(say).ids
            prompt = len(request.prompt_token_ids)
            self.sequences[request.req_id] = Sequence(prompt, prompt, script)
            computed[request.req_id] = request.num_computed_tokens
        return computed

    def sample(self, sequence: Sequence) -> int:
        position = sequence.known - sequence.prompt
        sequence.known += 1
        if sequence.script is None:
            return self.random.choice(self.words)
        return sequence.script[position] if position < len(sequence.script) else self.end_token

    def step(self, batch: SchedulerOutput) -> ModelRunnerOutput:
        began = time.monotonic()
        computed = self.admit(batch)
        sampled: list[list[int]] = []
        streams = context = prompt = 0
        for request_id, tokens in batch.num_scheduled_tokens.items():
            sequence, done = self.sequences[request_id], computed[request_id]
            context += done + tokens
            if tokens == 1 and done >= sequence.prompt:
                streams += 1
            else:
                prompt += tokens
            # A chunk in the middle of a prompt gives no token.
            sampled.append([self.sample(sequence)] if done + tokens >= sequence.known else [])

        if sampled:
            costs = self.costs()
            seconds = costs.seconds(streams, context, prompt) * self.random.gauss(1, costs.noise)
            time.sleep(max(0, began + seconds - time.monotonic()))
        ids = list(batch.num_scheduled_tokens)
        return ModelRunnerOutput(
            req_ids=ids,
            req_id_to_index={request_id: i for i, request_id in enumerate(ids)},
            sampled_token_ids=sampled,
            logprobs=None,
            prompt_logprobs_dict={},
            pooler_output=[],
        )
