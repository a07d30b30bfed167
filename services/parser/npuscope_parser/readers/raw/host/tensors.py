"""The shapes, types and formats of each op's tensors, spelled as the exports spell them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope_parser.columns import take_or_null
from npuscope_parser.readers.raw.arrays import NO_ROW, Array, enclosing, find, labels, ranges
from npuscope_parser.readers.raw.files import layouts
from npuscope_parser.readers.raw.host.nodes import op_keys
from npuscope_parser.readers.raw.host.tasks import Host

_DIRECTIONS = ("input", "output")
_DATA_TYPES = {
    0: "FLOAT",
    1: "FLOAT16",
    2: "INT8",
    3: "INT32",
    4: "UINT8",
    6: "INT16",
    7: "UINT16",
    8: "UINT32",
    9: "INT64",
    10: "UINT64",
    11: "DOUBLE",
    12: "BOOL",
    13: "STRING",
    16: "COMPLEX64",
    17: "COMPLEX128",
    23: "RESOURCE",
    27: "DT_BF16",
    28: "DT_UNDEFINED",
    29: "DT_INT4",
    30: "DT_UINT1",
    33: "DT_COMPLEX32",
    layouts.UNSET: "UNDEFINED",
}
_FORMATS = {
    0: "NCHW",
    1: "NHWC",
    2: "ND",
    3: "NC1HWC0",
    4: "FRACTAL_Z",
    12: "NC1HWC0_C04",
    13: "FRACTAL_Z_C04",
    14: "CHWN",
    16: "HWCN",
    25: "C1HWNCoC0",
    27: "NDHWC",
    28: "FRACTAL_ZZ",
    29: "FRACTAL_NZ",
    30: "NCDHW",
    31: "DHWCN",
    32: "NDC1HWC0",
    33: "FRACTAL_Z_3D",
    40: "RESERVED",
    42: "NULL",
    47: "NCL",
}


def tensor_columns(host: Host, launch: Array, name: Array) -> dict[str, pa.Array]:
    """The six tensor columns of `kernels`, for the given ops."""
    stream = host.folder.read(layouts.TENSOR_INFO)
    records = stream.records
    owner = enclosing(host.launches, records["thread"], records["time"])
    overfull = records["count"] > layouts.TENSORS_PER_RECORD
    host.folder.problems.count(stream.path, "overfull_records", overfull.sum())
    keys = op_keys(owner, records["name"])
    # An op with many tensors continues in further records.
    order = np.argsort(keys, kind="stable")
    counts = np.where(overfull | (owner == NO_ROW), 0, records["count"]).astype(np.int64)[order]
    rows = np.repeat(order, counts)
    tensors = records["tensors"][rows, ranges(np.zeros_like(counts), counts)]
    texts, wanted = _describe(tensors), op_keys(launch, name)
    columns = {}
    for code, direction in enumerate(_DIRECTIONS):
        own = np.flatnonzero(tensors[:, 0] == code)
        ops, firsts = np.unique(keys[rows[own]], return_index=True)
        op_of_kernel = find(ops, wanted)
        for aspect, text in texts.items():
            joined = pc.binary_join(_lists(np.append(firsts, len(own)), text.take(own).cast(pa.string())), ";")
            columns[f"{direction}_{aspect}"] = take_or_null(joined, op_of_kernel)
    return columns


def _describe(tensors: Array) -> dict[str, pa.Array]:
    dimensions = np.ascontiguousarray(tensors[:, 3:]).view("<i4")
    shape_type = pa.binary(dimensions.shape[1] * dimensions.itemsize)
    shapes = pa.Array.from_buffers(shape_type, len(dimensions), [None, pa.py_buffer(dimensions.ravel())])
    codes = np.asarray(shapes.dictionary_encode().indices)
    distinct = dimensions[np.unique(codes, return_index=True)[1]]
    # Zeros are padding.
    offsets = np.append(0, np.cumsum((distinct != 0).sum(axis=1)))
    spelled = pc.binary_join(_lists(offsets, pa.array(distinct[distinct != 0]).cast(pa.string())), ",")
    return {
        "shapes": pa.DictionaryArray.from_arrays(codes, spelled),
        "dtypes": labels(tensors[:, 2], lambda code: _DATA_TYPES.get(code, str(code))),
        "formats": labels(tensors[:, 1], _format_name),
    }


def _format_name(code: int) -> str:
    if code == layouts.UNSET:
        return "UNDEFINED"
    base, variant = code & 0xFF, code >> 8 & 0xFFFF
    return _FORMATS.get(base, str(base)) + (f":{variant}" if variant else "")


def _lists(offsets: Array, values: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)
