"""Tells vLLM of a device that needs no driver."""

from typing import TYPE_CHECKING

from vllm.platforms.interface import Platform, PlatformEnum

if TYPE_CHECKING:  # these import the platform
    from vllm.config import ModelConfig, VllmConfig


class SleepPlatform(Platform):
    _enum = PlatformEnum.OOT
    device_name = "sleepgpu"
    device_type = "cpu"

    @classmethod
    def get_device_name(cls, device_id: int = 0) -> str:
        return cls.device_name

    @classmethod
    def get_device_total_memory(cls, device_id: int = 0) -> int:
        return 24 << 30  # below 70 GiB the defaults are 2,048 tokens a step and 256 sequences

    @classmethod
    def is_async_output_supported(cls, enforce_eager: bool | None) -> bool:
        return True

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return False

    @classmethod
    def supports_v1(cls, model_config: "ModelConfig") -> bool:
        return True

    @classmethod
    def check_and_update_config(cls, config: "VllmConfig") -> None:
        config.parallel_config.distributed_executor_backend = "sleepgpu.executor.SleepExecutor"
        config.compilation_config.level = 0
        if config.cache_config and config.cache_config.block_size is None:
            config.cache_config.block_size = 16
