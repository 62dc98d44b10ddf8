"""A vLLM platform whose forward pass is a sleep. Everything else is vLLM's own.

Two optional files are named in the environment:

SLEEPGPU_CONTROL is read before each step. It holds a JSON object with any fields of executor.Costs.
SLEEPGPU_TRUTH gets a JSON line with vLLM's own times for each finished request.

A request with "vllm_xargs": {"say": TEXT} gets that text, and then the end token.
"""


def platform_plugin() -> str:
    return "sleepgpu.device.SleepPlatform"
