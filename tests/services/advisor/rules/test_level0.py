"""Rules that need no more than a Level0 capture's kernel names and CANN calls."""

import pytest

from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope_advisor.advice import advise
from tests.support.exports import MS


def test_an_llms_layout_changes_are_found(data, load):
    (finding,) = advise(load(data / "raw-llm"), AdviseRequest(select=["conversion-overhead"])).findings
    # Half of the 9.157 ms of Transpose and 2.074 ms of Cast in the vendor's kernel_details.csv.
    assert finding.recoverable_ns / MS == pytest.approx(5.616, abs=0.001)
