"""Simulates a training or serving job on an Ascend cluster, with planted faults, and writes its captures."""

from npuscope_simulator.job import Fault, FaultKind, Framework, GradientSync, Job, PipelineStyle
from npuscope_simulator.job_kinds import JobKind, realistic_job
from npuscope_simulator.model.network import communicating_pairs
from npuscope_simulator.presets import random_job
from npuscope_simulator.raw.capture import write_raw
from npuscope_simulator.text.capture import write_text
from npuscope_simulator.timeline import Timeline, simulate

__all__ = [
    "Fault",
    "FaultKind",
    "Framework",
    "GradientSync",
    "Job",
    "JobKind",
    "PipelineStyle",
    "Timeline",
    "communicating_pairs",
    "random_job",
    "realistic_job",
    "simulate",
    "write_raw",
    "write_text",
]
