"""Finds an interpreter of each version whose frames the agent reads."""

from pathlib import Path

from harness import BUILD

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
OLDEST_TORCH = BUILD / "oldest-torch/bin/python"  # It has Python 3.9.


def find(version: str) -> Path | None:
    """The system's comes first, since it is stripped and has no shared library, unlike pyenv's."""
    from_pyenv = sorted(Path.home().glob(f".pyenv/versions/{version}.*[0-9]"))
    paths = (
        prefix / f"bin/python{version}" for prefix in [Path("/usr"), BUILD / f"python{version}", *from_pyenv]
    )
    return next((path for path in paths if path.exists()), None)


def are_installed() -> bool:
    return all(map(find, VERSIONS))
