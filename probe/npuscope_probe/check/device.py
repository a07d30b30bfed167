"""Runs cases on one device through PyTorch. Values come and go as float32 bytes, so NumPy is not needed."""

from __future__ import annotations

import importlib
import platform
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

from npuscope_probe.check.operators import ON_DEVICE

_WARM_UP_NS = 50_000_000
# Calls are timed in batches of about this length, which hides the cost of synchronising.
_BATCH_NS = 5_000_000
_MOST_CALLS = 64
# The cases are sized for accelerators.
_MOST_CPU_COPIES = 2
# A driver and an idle context hold some memory too.
_BUSY_MEMORY_SHARE = 0.2
_BUSY_PERCENT = 10
_LEAST_CPU_SHARE = 0.9
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|alloc_failed|failed to allocate", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"not implemented|not support|unsupported", re.IGNORECASE)

# The fields of a CaseResult, and the outputs.
Outcome = tuple[dict[str, Any], list[bytes]]


def is_out_of_memory(error: Exception) -> bool:
    """By its text, as older versions of torch_npu raise a plain RuntimeError."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


class Device:
    def __init__(self, kind: str) -> None:
        """Loads the software, and touches no device yet."""
        self._kind, self._number = kind, 0
        self._is_cpu = kind == "cpu"
        self._modules = [importlib.import_module(name) for name in ("torch", "torch_npu")[: 2 if kind == "npu" else 1]]
        self._torch = self._modules[0]
        if kind == "cuda" and not self._torch.backends.cuda.is_built():
            raise ImportError("this build of PyTorch has no CUDA")
        self._backend = getattr(self._torch, kind)

    def count(self) -> int | None:
        """How many devices of the kind this process sees. A CPU may have any number."""
        return None if self._is_cpu else int(self._backend.device_count())

    def open(self, number: int) -> dict[str, Any]:
        """Returns the fields of DeviceFacts. They come before any case, whose load would look like another's."""
        self._number = number
        self._backend.set_device(number)
        # More threads would make a CPU's time depend on how they are scheduled.
        self._torch.set_num_threads(1)
        self._use_full_precision()
        return {
            "model": _cpu_model() if self._is_cpu else self._backend.get_device_name(number),
            "software": ", ".join(f"{module.__name__} {module.__version__}" for module in self._modules),
            "busy_reason": self._memory_in_use() or self._cores_in_use(),
        }

    def run(self, case: dict[str, Any], inputs: Sequence[bytes]) -> Outcome:
        """`case` has an `operator`, a `dtype`, the inputs' `shapes`, and `repeats`. It asks for `copies` of the rows
        of the first `row_inputs` inputs.

        The outputs are the first call's bounds: the lowest value at each place among the copies, then the highest.
        If repeats differ, two more follow: the least and the greatest that each of those values has been.
        """
        if case["dtype"] == "bfloat16" and not self._is_cpu and not self._backend.is_bf16_supported():
            return {"skip_reason": "the device has no bf16", "unsupported": True}, []
        try:
            result, outputs = self._measure(case, inputs)
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                return {"skip_reason": "it ran out of memory"}, []
            if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(str(error)):
                return {"skip_reason": "the device does not support it", "unsupported": True}, []
            raise
        result["busy_reason"] = result["busy_reason"] or self._memory_in_use()
        return result, outputs

    def _use_full_precision(self) -> None:
        """TF32, HF32 and sums in a short dtype are less exact by design."""
        self._torch.set_float32_matmul_precision("highest")
        if self._kind == "npu":
            self._backend.matmul.allow_hf32 = False
        elif self._kind == "cuda":
            self._torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
            self._torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

    def _memory_in_use(self) -> str:
        if self._is_cpu:
            return ""
        self._backend.empty_cache()
        free_bytes, total_bytes = self._backend.mem_get_info(self._number)
        share = 1 - (free_bytes + self._backend.memory_reserved(self._number)) / total_bytes
        return f"other programs hold {share:.0%} of its memory" if share > _BUSY_MEMORY_SHARE else ""

    def _cores_in_use(self) -> str:
        # CUDA tells only through an optional package, and not every NPU tells.
        with suppress(Exception):
            if not self._is_cpu and (percent := self._backend.utilization(self._number)) > _BUSY_PERCENT:
                return f"it was {percent}% busy before the check"
        return ""

    def _measure(self, case: dict[str, Any], inputs: Sequence[bytes]) -> Outcome:
        copies = min(case["copies"], _MOST_CPU_COPIES) if self._is_cpu else case["copies"]
        call = self._prepare(case, inputs, copies)
        first = call()
        least = greatest = bounds = self._bounds(first, copies)
        calls = self._warm_up(call)
        durations_ns, cpu_shares = [], []
        for _ in range(case["repeats"]):
            cpu_started_ns = time.process_time_ns()
            duration_ns, output = self._time(call, calls)
            cpu_shares.append((time.process_time_ns() - cpu_started_ns) / duration_ns)
            durations_ns.append(max(duration_ns // calls, 1))
            if not self._torch.equal(output, first):
                later = self._bounds(output, copies)
                # fmin passes over a NaN and maximum keeps it, so one that comes or goes shows in either.
                least, greatest = self._torch.fmin(least, later), self._torch.maximum(greatest, later)
        is_crowded = self._is_cpu and median(cpu_shares) < _LEAST_CPU_SHARE
        busy_reason = f"the check got only {median(cpu_shares):.0%} of a CPU" if is_crowded else ""
        outputs = [bounds] if least is bounds else [bounds, least, greatest]
        return {"durations_ns": durations_ns, "busy_reason": busy_reason}, list(map(self._as_bytes, outputs))

    def _prepare(self, case: dict[str, Any], inputs: Sequence[bytes], copies: int) -> Callable[[], Any]:
        tensors = []
        for place, shape in enumerate(case["shapes"]):
            values = self._torch.frombuffer(bytearray(inputs[place]), dtype=self._torch.float32).reshape(shape)
            tensor = values.to(getattr(self._torch, case["dtype"])).to(f"{self._kind}:{self._number}")
            tensors.append(tensor.repeat(copies if place < case["row_inputs"] else 1, *[1] * (len(shape) - 1)))
        operator = ON_DEVICE[case["operator"]]
        return lambda: operator(self._torch, *tensors)

    def _warm_up(self, call: Callable[[], Any]) -> int:
        """Returns how many calls make a batch."""
        durations_ns = [self._time(call, 1)[0]]
        while sum(durations_ns) < _WARM_UP_NS:
            durations_ns.append(self._time(call, 1)[0])
        return min(_BATCH_NS // min(durations_ns) + 1, _MOST_CALLS)

    def _time(self, call: Callable[[], Any], calls: int) -> tuple[int, Any]:
        """The batch's time, and its last output."""
        self._backend.synchronize(self._number)
        started_ns = time.perf_counter_ns()
        for _ in range(calls):
            output = call()
        self._backend.synchronize(self._number)
        return max(time.perf_counter_ns() - started_ns, 1), output

    def _bounds(self, output: Any, copies: int) -> Any:
        """The host finds them, as the device is in doubt."""
        values = output.cpu().float().reshape(copies, -1)
        return self._torch.stack([values.amin(0), values.amax(0)])

    def _as_bytes(self, values: Any) -> bytes:
        buffer = bytearray(values.numel() * values.element_size())
        self._torch.frombuffer(buffer, dtype=values.dtype).copy_(values.ravel())
        return bytes(buffer)


def _cpu_model() -> str:
    with suppress(OSError):
        if found := re.search(r"^(?:model name|CPU part)\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.machine()
