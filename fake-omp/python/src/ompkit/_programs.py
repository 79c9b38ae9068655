"""The programs that come in the wheel."""

from functools import cache
from importlib.metadata import files
from pathlib import Path
from typing import Literal


@cache
def program_path(name: Literal["ompkit", "fake-omp", "noli-bridge"]) -> Path:
    """Where one of this package's programs is, whether or not that folder is on PATH."""
    for file in files("ompkit") or []:
        if file.stem == name:
            return Path(str(file.locate())).resolve()
    raise FileNotFoundError(f"the ompkit package has no program named {name}; install its wheel")
