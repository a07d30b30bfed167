"""What holds the job up."""

from npuscope.store.run_data import RunData
from npuscope.v1.diagnosis_pb2 import DiagnoseRequest, DiagnoseResponse
from npuscope.v1.run_pb2 import LANGUAGE_ZH, Skipped
from npuscope_tuner.calculator import Calculator, requested_step
from npuscope_tuner.diagnosis.diagnose import diagnose

_ARRIVING_EN = "The run's captures are still arriving ({count} so far), so there is no verdict yet. Ask again soon."
_ARRIVING_ZH = "该 run 的采集数据仍在到达（目前 {count} 份），因此暂无结论。请稍后再查询。"


def answer(run: RunData, request: DiagnoseRequest) -> DiagnoseResponse:
    if run.is_arriving:
        # A rank that is merely late to arrive would be judged as one that was never profiled.
        why = (_ARRIVING_ZH if request.language == LANGUAGE_ZH else _ARRIVING_EN).format(count=len(run.ranks))
        return DiagnoseResponse(summary=why, coverage=run.coverage, skipped=[Skipped(name="diagnosis", reason=why)])
    return diagnose(run, requested_step(request), request.language)


CALCULATOR = Calculator("Diagnose", answer)
