"""Keeps a run's latest large results, so that each page of a listing does not compute all of it again."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import pyarrow as pa

from npuscope.model.views import query_model
from npuscope.store.run_data import Parameters, RunData

_KEPT_LISTINGS = 2


def listing(run: RunData, build: Callable[..., pa.Table], *arguments: Any) -> pa.Table:
    """`build(run, *arguments)`, for arguments that JSON can hold."""
    return run.derived(_new_cache)(build, json.dumps(arguments))


def query_listing(run: RunData, sql: str, parameters: Parameters) -> pa.Table:
    return listing(run, query_model, sql, parameters)


def _new_cache(run: RunData) -> Callable[[Callable[..., pa.Table], str], pa.Table]:
    return lru_cache(_KEPT_LISTINGS)(lambda build, arguments: build(run, *json.loads(arguments)))
