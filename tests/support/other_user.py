"""Calls servers, or is one, as another OS user."""

import encodings.idna  # noqa: F401 (the other user may be unable to read Python's own files)
import http.client
import json
import os
import subprocess
import sys
from contextlib import closing

import grpc

from npuscope.rpc.server import Listening, serve
from npuscope.rpc.service import Service
from npuscope.v1 import parser_pb2

_METHODS = {
    "list": "/npuscope.v1.ParserService/ListRuns",
    "delete": "/npuscope.v1.ParserService/DeleteRun",
    "reflection": "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    "health": "/grpc.health.v1.Health/Check",
}
PARSER = Service(
    parser_pb2.DESCRIPTOR.services_by_name["ParserService"],
    dict.fromkeys(("ListRuns", "DeleteRun"), lambda _: parser_pb2.ListRunsResponse()),
)


def addresses(listening):
    return [str(listening.address), str(listening.metrics_address)]


def answers(address, metrics_address):
    """The status of each kind of call, from plain gRPC and HTTP clients."""
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        # The bytes ask reflection for its services, and are an unknown field to the others.
        found = {name: channel.unary_unary(path).future(b"\x3a\x00").code().name for name, path in _METHODS.items()}
    for path in ("/metrics", "/healthz"):
        with closing(http.client.HTTPConnection(metrics_address)) as connection:
            connection.request("GET", path)
            found[path] = connection.getresponse().status
    return found


def start_as(uid, *servers):
    """Prints the answers of each server. Given none, it serves until its input ends, and first prints its own."""
    command = [sys.executable, "-P", __file__, str(uid), json.dumps(servers)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def answers_as(uid, *servers):
    with start_as(uid, *servers) as process:
        return json.loads(process.stdout.readline())


if __name__ == "__main__":
    os.setuid(int(sys.argv[1]))
    if given := json.loads(sys.argv[2]):
        print(json.dumps([answers(*server) for server in given]))
    else:
        with serve([PARSER], Listening()) as own:
            print(json.dumps([addresses(own), answers(*addresses(own))]), flush=True)
            sys.stdin.read()
