"""What the tests of capture orders share."""

from npuscope.v1 import nodes_pb2 as api
from tests.support.waiting import wait_for


def place_order(parser, request_id="", **fields):
    order = api.CaptureOrder(**{"job": "llama", "step_count": 2} | fields)
    return parser.client.nodes.OrderCapture(api.OrderCaptureRequest(order=order, request_id=request_id)).order


def get_order(parser, order):
    return parser.client.nodes.GetCaptureOrder(api.GetCaptureOrderRequest(id=order.id)).order


def ended(parser, order):
    return wait_for(lambda: (found := get_order(parser, order)).HasField("end_ns") and found, "the order's end")
