"""What each framework runs in a step, as a program for the ranks of one pipeline stage."""

from npuscope_simulator.frameworks.builder import Builder
from npuscope_simulator.frameworks.fsdp import Fsdp
from npuscope_simulator.frameworks.megatron import Megatron
from npuscope_simulator.frameworks.vllm import Vllm
from npuscope_simulator.job import Framework, Job
from npuscope_simulator.model.program import Instruction

BUILDERS: dict[Framework, type[Builder]] = {Framework.MEGATRON: Megatron, Framework.FSDP: Fsdp, Framework.VLLM: Vllm}


def build_program(job: Job, stage: int) -> list[Instruction]:
    return BUILDERS[job.framework](job, stage).build()
