"""What holds the job up."""

from npuscope.model.locations import rank_locations
from npuscope.store.run_data import RunData
from npuscope.v1.diagnosis_pb2 import DiagnoseRequest, DiagnoseResponse
from npuscope.v1.run_pb2 import Location, Skipped
from npuscope_tuner.calculator import Calculator, requested_step
from npuscope_tuner.diagnosis.diagnose import diagnose
from npuscope_tuner.diagnosis.prose import sentence


def answer(run: RunData, request: DiagnoseRequest) -> DiagnoseResponse:
    if run.is_arriving:
        # A rank that is merely late to arrive would be judged as one that was never profiled.
        why = sentence("arriving", count=len(run.ranks)).say(request.language)
        return DiagnoseResponse(summary=why, coverage=run.coverage, skipped=[Skipped(name="diagnosis", reason=why)])
    response = diagnose(run, requested_step(request), request.language)
    for cause in response.causes:
        cause.locations.extend(run.derived(rank_locations).get(rank) or Location(rank=rank) for rank in cause.ranks)
    return response


CALCULATOR = Calculator("Diagnose", answer, skips_warm_up=True)
