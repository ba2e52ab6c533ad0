"""The libraries that only some calls need."""

import importlib.util

from .errors import NotInstalled

_PROJECTS = {"pandas": "pandas", "sklearn": "scikit-learn"}


def require(module: str, needed_by: str) -> None:
    if importlib.util.find_spec(module) is None:
        project = _PROJECTS[module]
        raise NotInstalled(f"{needed_by} needs {project}; run: pip install {project}")
