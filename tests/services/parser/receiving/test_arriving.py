"""A run that is still arriving gets no verdict, since a rank that is on its way would pass for an unprofiled one."""

import sqlalchemy as sa

from npuscope.captures.discovery import find_captures
from npuscope.client import Client
from npuscope.store.schema import uploads
from npuscope.v1 import upload_pb2 as api
from npuscope.v1.diagnosis_pb2 import DiagnoseRequest
from npuscope_collector.shipping import Shipment, Shipper
from npuscope_tuner.job_metrics import JobMetrics
from npuscope_tuner.service import tuner_service
from tests.support.mesh import SLOW_RANK, capture_folder
from tests.support.waiting import wait_for


def ship(parser, job, ranks):
    """As a collector that stays running does, with a node for each rank."""
    shipper = Shipper(parser.client, patience_s=None)
    for capture in find_captures(job).captures:
        if capture.folder in [capture_folder(job, rank) for rank in ranks]:
            shipper.ship(Shipment(capture, api.Origin(node=capture.label, root=str(job)), more_may_follow=True))
    wait_for(lambda: parser.client.runs() and set(ranks) <= set(parser.store.open_run().ranks))


def verdict(parser):
    tuner = Client.in_process([tuner_service(parser.store)]).tuner
    diagnosis, gauges = tuner.Diagnose(DiagnoseRequest()), JobMetrics(parser.store, tuner.Diagnose)
    gauges.refresh()
    assert parser.client.runs()[0].arriving == diagnosis.coverage.arriving == ("still arriving" in diagnosis.summary)
    assert not (diagnosis.coverage.arriving and any(family.samples for family in gauges.collect()))
    return "arriving" if diagnosis.coverage.arriving else [list(cause.ranks) for cause in diagnosis.causes]


def let_a_minute_pass(parser):
    with parser.store.database.writing() as connection:
        connection.execute(sa.update(uploads).values(expects_more_until_ns=1))


def test_a_run_has_its_verdict_once_every_rank_is_there(parser, job):
    ship(parser, job, [0, 1, 3])
    assert verdict(parser) == "arriving"
    ship(parser, job, [SLOW_RANK])
    assert verdict(parser) == [[SLOW_RANK]]


def test_a_run_that_has_stopped_growing_is_judged_unless_an_upload_for_it_is_under_way(parser, job):
    ship(parser, job, [0, 1, SLOW_RANK])
    let_a_minute_pass(parser)
    assert verdict(parser) == [[SLOW_RANK]]
    files = [api.UploadFile(path="trace_view.json", size_bytes=100, sha256="0" * 64)]
    for run, expected in (("another-run", [[SLOW_RANK]]), ("", "arriving")):
        parser.client.uploads.StartUpload(
            api.StartUploadRequest(origin=api.Origin(root="/node1", run=run), label="a", files=files)
        )
        assert verdict(parser) == expected
