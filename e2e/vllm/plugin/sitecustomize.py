"""Empty stand-ins for packages that vLLM imports at the top of a file, but does not need here.

They serve gpt-oss, quantised weights and the http_* metrics. An installed copy wins.
"""

import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Self

MISSING = {"openai_harmony", "compressed_tensors", "prometheus_fastapi_instrumentator"}


class Blank(type):
    """A class whose every attribute is its own name, which will do for an enum."""

    def __getattr__(cls, name: str) -> str:
        if name.startswith("_"):
            raise AttributeError(name)
        return name

    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> dict[str, object]:
        return {"type": "is-instance", "cls": cls}  # matches no request


class Instrumentator:
    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def add(self, *args: object, **kwargs: object) -> Self:
        return self

    instrument = expose = add


class StandIn(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        value = Instrumentator if name == "Instrumentator" else Blank(name, (), {})
        setattr(self, name, value)
        return value


class StandInFinder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.split(".")[0] in MISSING else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


sys.meta_path.append(StandInFinder())
