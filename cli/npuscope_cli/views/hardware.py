"""Reads the options that rate a cluster's links."""

import re
from collections.abc import Iterable

import typer

from npuscope.v1.links_pb2 import Hardware, NominalBandwidth

_RATING = re.compile(r"(?:(?P<chip>[^:]*):)?\s*(?P<transport>\w+)\s*=\s*(?P<speed>\d+\.?\d*)\s*(GB/s)?", re.IGNORECASE)


def hardware(chip: str, nominal_bandwidths: Iterable[str] | None) -> Hardware:
    return Hardware(chip=chip, nominal_bandwidths=map(_rating, nominal_bandwidths or ()))


def _rating(text: str) -> NominalBandwidth:
    if not (match := _RATING.fullmatch(text.strip())):
        raise typer.BadParameter(f"{text!r} is not of the form 910B:HCCS=28", param_hint="--nominal-bandwidth")
    return NominalBandwidth(
        chip=match["chip"], transport=match["transport"], gigabytes_per_second=float(match["speed"])
    )
