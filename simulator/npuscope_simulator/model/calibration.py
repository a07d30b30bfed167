"""Finds the strength at which a fault costs what was asked. Slack in a pipeline makes that differ from job to job."""

from npuscope.errors import InvalidInputError
from npuscope_simulator.job import Fault
from npuscope_simulator.model.conditions import Conditions
from npuscope_simulator.model.schedule import Cluster

TOLERANCE = 0.03
MAX_TRIALS = 12
MAX_GROWTH = 4.0


def calibrate(cluster: Cluster, fault: Fault, healthy_step_ns: int) -> float:
    """The secant method, kept inside the strengths known to cost too little and too much."""
    if fault.strength is not None:
        return fault.strength
    too_weak, too_strong = 0.0, None
    last_strength = last_cost = 0.0
    strength = fault.cost
    for _ in range(MAX_TRIALS):
        conditions = Conditions(cluster.job)
        conditions.plant(fault, strength, healthy_step_ns)
        cost = cluster.run(conditions).mean_step_ns / healthy_step_ns - 1
        if abs(cost - fault.cost) <= TOLERANCE * fault.cost:
            return strength
        if cost < fault.cost:
            too_weak = strength
        else:
            too_strong = strength
        slope = (cost - last_cost) / (strength - last_strength)
        last_strength, last_cost = strength, cost
        ceiling = too_strong or too_weak * MAX_GROWTH
        strength = strength + (fault.cost - cost) / slope if slope > 0 else ceiling
        if not too_weak < strength < ceiling:
            strength = (too_weak + too_strong) / 2 if too_strong else ceiling
    if too_strong is None:
        raise InvalidInputError(f"{fault.kind} can cost this job at most {last_cost:.2f} of a step, not {fault.cost:g}")
    # Shapes grow in aligned strides, so the exact cost can be out of reach.
    return too_strong
