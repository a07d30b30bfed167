"""Gives the stand-in torch an `npu` that is really the CPU. Of its four devices, 1 holds a training job."""

from types import SimpleNamespace

import torch

__version__ = "stand-in"
_GIB = 1 << 30
_real_to = torch.Tensor.to

torch.Tensor.to = lambda tensor, target: tensor if str(target).startswith("npu:") else _real_to(tensor, target)
torch.npu = SimpleNamespace(
    device_count=lambda: 4,
    set_device=torch.cpu.set_device,
    synchronize=torch.cpu.synchronize,
    matmul=SimpleNamespace(allow_hf32=True),
    get_device_name=lambda _: "Ascend910B3",
    is_bf16_supported=lambda: not torch.npu.matmul.allow_hf32,
    empty_cache=lambda: None,
    mem_get_info=lambda number: ((16 if number == 1 else 60) * _GIB, 64 * _GIB),
    memory_reserved=lambda _: 0,
    utilization=lambda _: 0,
)
