"""The libraries and programs that only some calls need."""

import importlib.util
import os
from pathlib import Path

from .errors import NotInstalled

_PROJECTS = {"pandas": "pandas", "sklearn": "scikit-learn"}


def require(module: str, needed_by: str) -> None:
    if importlib.util.find_spec(module) is None:
        project = _PROJECTS[module]
        raise NotInstalled(f"{needed_by} needs {project}; run: pip install {project}")


def native_file(folder: str, name: str) -> str:
    """The wheel's own, or else that of the build whose programs are in $TANHD_BIN. Failing both, it
    is the bare name, for the system to look up."""
    own, programs = Path(__file__).parent / "native", os.environ.get("TANHD_BIN")
    if own.is_dir():
        return str(own / folder / name)
    return str(Path(programs).resolve().parent / folder / name) if programs else name
