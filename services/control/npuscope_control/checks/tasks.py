"""What the central workers do in a check."""

from collections import defaultdict

import numpy as np

from npuscope.check.accuracy import Accuracy, measure_accuracy
from npuscope.check.datasets import compute_reference, create_inputs, hash_inputs
from npuscope.check.judging.verdicts import judge
from npuscope.store.files import open_files
from npuscope.store.identity import worker_settings
from npuscope.v1.check_pb2 import CaseOutput, Check, CheckCase
from npuscope.workers.messages import pack, unpack
from npuscope.workers.roles import CLEAN_OUTPUT_DATA, COMPARE, CPU_RUN
from npuscope.workers.tasks import Payload, Task
from npuscope_control.checks.outputs import check_prefix, get_bytes, output_key, put_bytes, reference_key


def cpu_run(payload: Payload) -> str:
    """Stores a case's reference, and returns the hash of its inputs."""
    settings, case = worker_settings(payload["store_id"]), unpack(CheckCase, payload["case"])
    inputs = create_inputs(case)
    reference = compute_reference(case, inputs).astype("<f8")
    put_bytes(settings, open_files(settings), reference_key(payload["id"], payload["index"]), reference.tobytes())
    return hash_inputs(inputs).hex()


def compare(payload: Payload) -> str:
    files, check = open_files(worker_settings(payload["store_id"])), unpack(Check, payload["check"])
    accuracies: dict[tuple[str, str], dict[int, Accuracy]] = defaultdict(dict)
    for index, inputs_hash in payload["hashes"]:
        reference = np.frombuffer(get_bytes(files, reference_key(check.id, index)), "<f8")
        for place, device in enumerate(check.devices):
            if index < len(device.cases) and not device.cases[index].skip_reason:
                output = CaseOutput.FromString(get_bytes(files, output_key(check.id, place, index)))
                if output.inputs_sha256.hex() == inputs_hash:
                    accuracy = measure_accuracy(check.plan.cases[index], output, reference)
                    accuracies[device.node, device.device][index] = accuracy
    judge(check, accuracies)
    return pack(check)


def clean_output_data(payload: Payload) -> None:
    open_files(worker_settings(payload["store_id"])).delete_tree(check_prefix(payload["id"]))


REFERENCE = Task(CPU_RUN, cpu_run)
JUDGE = Task(COMPARE, compare)
CLEAN = Task(CLEAN_OUTPUT_DATA, clean_output_data)
TASKS = (REFERENCE, JUDGE, CLEAN)
