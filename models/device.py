"""Picks the device and the number format that the hardware is good at."""

import ctypes
import os
import platform
import re
import subprocess
from functools import cache

import torch

from othello.support.errors import notice, require


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA, else MPS, else the CPU. Under torchrun, `cuda` is this rank's own GPU."""
    require(
        re.fullmatch(r"auto|cpu|mps(:0)?|cuda(:[0-9]+)?", name),
        f"--device must be auto, cpu, cuda, cuda:N or mps, not {name!r}",
    )
    require(
        name in ("auto", "cpu", "cuda") or int(os.environ.get("LOCAL_WORLD_SIZE", 1)) == 1,
        f"--device {name} cannot be shared by several processes: use cuda or cpu",
    )
    has_mps = torch.backends.mps.is_available()
    problem = _why_no_cuda() if name.startswith(("auto", "cuda")) else ""
    require(name == "auto" or not problem, f"--device {name}: {problem}")
    if problem:
        _notice_once(f"Using the CPU: {problem}")
        name = "cpu"
    elif name == "auto":
        alone = int(os.environ.get("WORLD_SIZE", 1)) == 1  # no backend joins MPS processes
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps and alone else "cpu"
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)
    if device.type == "cuda":
        count = torch.cuda.device_count()
        require(device.index < count, f"--device {name}: torch finds {count} CUDA devices here")
    require(device.type != "mps" or has_mps, "--device mps: torch finds no MPS device here")
    return device


def _why_no_cuda() -> str:
    """If there is an NVIDIA GPU that this torch cannot use, the cause and the remedy."""
    other = "Install a build for it, from https://pytorch.org/get-started/locally"
    if torch.cuda.is_available():
        major, minor = torch.cuda.get_device_capability(0)
        built = re.findall(r"(sm|compute)_([0-9]+)([0-9])", " ".join(torch.cuda.get_arch_list()))
        if not built or any(
            (int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major)
            for kind, a, b in built
        ):
            return ""
        return (
            f"torch {torch.__version__} has no kernels for this GPU (compute capability "
            f"{major}.{minor}). {other}; an older GPU needs one for an older CUDA, such as 12.6."
        )
    if "CUDA_VISIBLE_DEVICES" in os.environ or not (gpu := _listed_gpu()):
        return ""
    if torch.version.cuda is None:
        return f"there is a {gpu}, but torch {torch.__version__} is a CPU build. {other}"
    return (
        f"there is a {gpu}, but torch cannot start CUDA {torch.version.cuda} on it. Update the "
        f"driver, or see its CUDA version in nvidia-smi. {other}"
    )


@cache
def _listed_gpu() -> str:
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, text=True, timeout=10).partition("\n")[0]
    except (OSError, subprocess.SubprocessError):
        return ""


_notice_once = cache(notice)


def has_native_bfloat16(device: torch.device) -> bool:
    """Where it is only emulated, bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    features: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()  # not in older torch
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    """The format of matrix products. Weights and optimizer states are always float32."""
    wants_bfloat16 = name == "bfloat16" or (name == "auto" and has_native_bfloat16(device))
    return torch.bfloat16 if wants_bfloat16 else torch.float32


def keep_freed_memory() -> None:
    """Tell glibc to reuse freed tensors' memory. By default it hands that back to the system, and
    the next step pays for a page fault on every page of every activation."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 2**25)
