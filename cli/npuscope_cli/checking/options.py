"""The option that `check` and `collect` share."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer


def _find_python(given: str) -> str:
    """Links stay as they are, since a virtual environment's Python is one."""
    if found := shutil.which(Path(given).expanduser()) if given else sys.executable:
        return str(Path(found).absolute())
    raise typer.BadParameter(f"{given} is not a program; give such as /opt/conda/envs/train/bin/python")


JobPythonOption = Annotated[
    str,
    typer.Option(
        metavar="PYTHON",
        help="The Python with the job's PyTorch, 3.9 or later, which runs device checks.",
        show_default="npuscope's own",
        callback=_find_python,
    ),
]
