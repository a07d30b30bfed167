"""Finds English in Chinese output, and damages a job so that it has many kinds of problem."""

import re
import shutil

from tests.support.exports import OUTPUT
from tests.support.mesh import capture_folder

# Chinese prose keeps terms such as rank and kernel, but none of these.
_ENGLISH = re.compile(
    r"(?<![\w./-])(a|an|and|are|as|for|has|in|is|it|its|needs|no|not|of|on|or|so|than|that|the|to|was|with|yes)(?![\w/-])",
    re.IGNORECASE,
)


def english_lines(text):
    return [line for line in text.splitlines() if _ENGLISH.search(line)]


def damage(job):
    """`job` has four captures. Returns the kind that each damaged file's problem should have."""
    exports = [capture_folder(job, rank) / OUTPUT for rank in range(4)]
    (exports[0] / "trace_view.json").unlink()
    (exports[0] / "communication.json").write_text("[]")
    (exports[1] / "communication_matrix.json").write_text("")
    for name in ("trace_view.json", "kernel_details.csv"):
        content = (exports[2] / name).read_bytes()
        (exports[2] / name).write_bytes(content[: len(content) // 2])
    for file in exports[3].iterdir():
        file.write_text("")
    shutil.copytree(exports[1].parent, job / "zz_copy_ascend_pt")
    (job / "dead_ascend_pt").mkdir()
    (job / "gone").symlink_to("nowhere")
    (job / "dataset.zip").write_text("")
    kinds = {
        exports[0] / "trace_view.json": "MISSING_FILE",
        exports[0] / "communication.json": "UNREADABLE_FILE",
        exports[1] / "communication_matrix.json": "UNREADABLE_FILE",
        exports[2] / "trace_view.json": "DAMAGED",
        exports[3].parent: "UNREADABLE_CAPTURE",
        job / "zz_copy_ascend_pt": "COPY",
        job / "dead_ascend_pt": "EMPTY_CAPTURE",
        job / "gone": "INACCESSIBLE",
        job / "dataset.zip": "UNOPENED_ARCHIVE",
    }
    return {path.relative_to(job).as_posix(): f"PROBLEM_KIND_{kind}" for path, kind in kinds.items()}
