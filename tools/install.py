"""Makes `.venv` for `make`, with the torch that suits this machine. It needs only Python itself."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

VENV = Path(".venv")
PYTHON = VENV / "bin/python"
CONSTRAINTS = Path("constraints.txt")
CPU_INDEX = os.environ.get("TORCH_INDEX", "https://download.pytorch.org/whl/cpu")
OLDEST_TORCH = (2, 13) if sys.platform == "darwin" else (2, 10)
"""As in pyproject.toml."""


def require_python(version: "tuple[int, int]") -> None:
    if not (3, 11) <= version <= (3, 14):
        sys.exit("This needs Python 3.11 to 3.14. Name one: make PYTHON=python3.12")


def has_fitting_torch(python: "Path | str") -> bool:
    code = "from importlib.metadata import version; print(version('torch'))"
    found = subprocess.run([python, "-c", code], capture_output=True, text=True)
    version = tuple(map(int, re.findall("[0-9]+", found.stdout)[:2]))
    return OLDEST_TORCH <= version < (3,)


def make_venv() -> None:
    """It shares the packages of this Python, if those hold a torch that fits."""
    require_python(sys.version_info[:2])
    for stale in PYTHON.parent.glob("python*"):  # a failed attempt leaves these behind
        stale.unlink()
    is_base = sys.prefix == sys.base_prefix
    shared = ["--system-site-packages"] if is_base and has_fitting_torch(sys.executable) else []
    if subprocess.call([sys.executable, "-m", "venv", *shared, VENV]):
        sys.exit(f"{sys.executable} could not make {VENV}. Install python3-venv, or use pip.")


def pip_install(*arguments: "Path | str") -> bool:
    return subprocess.call([PYTHON, "-m", "pip", "install", *arguments]) == 0


def install(requirement: str) -> None:
    pins = CONSTRAINTS.read_text().splitlines()
    (torch,) = (pin for pin in pins if pin.startswith("torch=="))
    if not has_fitting_torch(PYTHON) and sys.platform == "linux":
        _prefer_cpu_build(torch)
    if has_fitting_torch(PYTHON):
        pins.remove(torch)
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, CONSTRAINTS)
        constraints.write_text("\n".join(pins))
        if not pip_install("--constraint", constraints, "--editable", requirement):
            sys.exit(1)


def _prefer_cpu_build(torch: str) -> None:
    """On Linux, PyPI's torch comes with CUDA, which is of no use without an NVIDIA GPU."""
    if not shutil.which("nvidia-smi"):
        print("There is no NVIDIA GPU, so PyTorch's CPU build will do: about 200 MB", flush=True)
        briefly = ["--retries", "1", "--timeout", "15"]
        if pip_install(f"{torch}+cpu", "--no-deps", "--index-url", CPU_INDEX, *briefly):
            return
        print("That build cannot be reached.")
    print("About to download torch with CUDA: about 3 GB. Press Ctrl+C to stop.", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        install(sys.argv[1])
    else:
        make_venv()
