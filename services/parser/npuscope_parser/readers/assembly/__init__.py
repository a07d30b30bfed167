"""Runs the readers over a capture, and takes each table from its best source."""

from npuscope_parser.readers.assembly.capture_data import CaptureData
from npuscope_parser.readers.assembly.reading import read_captures

__all__ = ["CaptureData", "read_captures"]
