"""Calls the tuner's RPCs on a stored run."""

from npuscope.client import Client
from npuscope_report.calculators import call_for_all
from npuscope_tuner.service import tuner_service


def ask(store, run, rpc, **fields):
    """The whole answer, over all of its pages."""
    return call_for_all(Client.in_process([tuner_service(store)]), rpc, run=run.name, **fields)


def skipped(answer):
    return {each.name: list(each.ranks) for each in answer.skipped}
