"""TunerService: hands each call to its calculator."""

from functools import partial
from typing import Any

from npuscope.model.steps.selection import in_range
from npuscope.plugins import declared_in
from npuscope.problems.messages import translate
from npuscope.rpc.service import Service
from npuscope.store.run_data import RunData
from npuscope.store.store import Store
from npuscope.v1 import tuner_pb2
from npuscope_tuner import calculators
from npuscope_tuner.calculator import Calculator


def tuner_service(store: Store) -> Service:
    found = declared_in(calculators, "CALCULATOR", Calculator)
    handlers = {calculator.rpc: partial(_answer, store, calculator) for calculator in found}
    return Service(tuner_pb2.DESCRIPTOR.services_by_name["TunerService"], handlers)


def _answer(store: Store, calculator: Calculator, request: Any) -> Any:
    run = _chosen_steps(store.open_run(request.run), calculator, request)
    response = calculator.calculate(run, request)
    response.coverage.CopyFrom(run.coverage)
    translate(response.coverage.problems, request.language)
    return response


def _chosen_steps(run: RunData, calculator: Calculator, request: Any) -> RunData:
    given = {field.name for field, _ in request.ListFields()}
    if "step" in given:
        return run
    if "steps" in given:
        return in_range(run, request.steps)
    return in_range(run) if calculator.skips_warm_up else run
