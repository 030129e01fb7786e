"""ONNX Runtime's options. Those that tune it are kept, and have no effect."""

from dataclasses import dataclass, field
from enum import IntEnum

from .errors import Fail, InvalidArgument


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise Fail(f"there is no entry {key!r}")
    return entries[key]


# With slots, a misspelt option is an error.
@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """Only the first two change a bit, and only the first three change the speed."""

    winograd: bool = False
    """Winograd's algorithm for 3 by 3 convolutions, which is quicker."""
    integer: bool = False
    """Sum the layers of a QDQ model in integers, which is several times quicker."""
    intra_op_num_threads: int = 0
    """0 is a thread for each core."""
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, length: int) -> None:
        """No effect: a session compiles for each shape that it meets."""

    def add_free_dimension_override_by_denotation(self, denotation: str, length: int) -> None:
        """No effect: a session compiles for each shape that it meets."""

    def has_providers(self) -> bool:
        return False

    def _cpu_backend(self) -> str:
        threads = self.intra_op_num_threads
        if not isinstance(threads, int):
            raise InvalidArgument(f"intra_op_num_threads is a whole number, and not {threads!r}")
        return "threaded" if threads < 1 else "cpu" if threads == 1 else f"threaded:{threads}"


@dataclass(slots=True, kw_only=True)
class RunOptions:
    terminate: bool = False
    """Set it from another thread to end the runs that have these options."""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return entry(self._entries, key)

    def _poll(self) -> None:
        if self.terminate:
            raise Fail("the run was ended, since its `terminate` flag is set")
