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
            # `pip install --target` moves the programs beside the package, and not its record.
            for path in Path(__file__).parents[1] / "bin" / file.name, Path(str(file.locate())):
                if path.is_file():
                    return path.resolve()
    raise FileNotFoundError(f"the ompkit package has lost its program {name}; install its wheel")
