"""How the ranks' clocks differ."""

from npuscope.model.collectives.clocks import offsets_and_references
from npuscope.store.run_data import RunData
from npuscope.v1.diagnosis_pb2 import ClockOffset, GetClockOffsetsRequest, GetClockOffsetsResponse
from npuscope_tuner.calculator import Calculator


def get_clock_offsets(run: RunData, _: GetClockOffsetsRequest) -> GetClockOffsetsResponse:
    return GetClockOffsetsResponse(
        offsets=[
            ClockOffset(rank=rank, offset_ns=offset_ns, reference_rank=reference)
            for rank, (offset_ns, reference) in run.derived(offsets_and_references).items()
        ]
    )


CALCULATOR = Calculator("GetClockOffsets", get_clock_offsets)
