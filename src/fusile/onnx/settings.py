"""The settings that programs written for ONNX Runtime commonly make. Few of them mean anything here."""

import enum
from dataclasses import dataclass

CPU_PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    """ONNX Runtime's levels, for `SessionOptions`. Fusile always optimises fully."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """ONNX Runtime's modes, for `SessionOptions`. Both mean the same here."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """ONNX Runtime's options for an `InferenceSession`.

    `intra_op_num_threads` is the most threads to use, or 0 for the default. The others have no effect. An
    option that would change a result or write a file is missing, so setting it raises `AttributeError`.
    """

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Does nothing, since such entries tune ONNX Runtime's own threads and passes."""


def get_available_providers() -> list[str]:
    """Always `["CPUExecutionProvider"]`. To use a GPU, give `InferenceSession` a `target`."""
    return [CPU_PROVIDER]


def get_device() -> str:
    """Always "CPU". To use a GPU, give `InferenceSession` a `target`."""
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """Does nothing, since a session has no log."""
