"""Picks the device and the number format that the hardware is good at."""

import ctypes
import os
import platform
import re
import subprocess
from functools import cache

import torch

from models.architectures import ARCHITECTURES
from othello.support.errors import notice, require

_INSTALL_ADVICE = "Install a build for it, from https://pytorch.org/get-started/locally"
_NO_VISIBLE_DEVICE = ("", "-1", "NoDevFiles")
"""Values of CUDA_VISIBLE_DEVICES that hide every GPU. Slurm gives a job with none the last."""
_FIRST_BFLOAT16_CAPABILITY = (8, 0)
_GAMES_IN_CACHE = 32

# The numbers of two options of glibc's `mallopt`, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3

_notice_once = cache(notice)


def choose_device(name: str = "auto", architecture: str | None = None) -> torch.device:
    """The device that a --device value names, checked to be usable.

    `auto` is CUDA, else MPS, else the CPU, unless the `architecture` is faster on the CPU. Under
    torchrun, `cuda` is this rank's own GPU.
    """
    require(
        re.fullmatch(r"auto|cpu|mps(:0)?|cuda(:[0-9]+)?", name),
        f"--device must be auto, cpu, cuda, cuda:N or mps, not {name!r}",
    )
    require(
        name in ("auto", "cpu", "cuda") or int(os.environ.get("LOCAL_WORLD_SIZE", 1)) == 1,
        f"--device {name} cannot be shared by several processes: use cuda or cpu",
    )
    has_mps = torch.backends.mps.is_available()
    if name == "auto" and architecture and ARCHITECTURES[architecture].is_faster_on_cpu:
        name = "cpu"
    elif name == "auto":
        name = _best_device_name(has_mps)
    elif name.startswith("cuda"):
        problem = _why_no_cuda()
        require(not problem, f"--device {name}: {problem}")

    if name == "cuda":
        local_rank = os.environ.get("LOCAL_RANK", 0)
        device = torch.device(f"cuda:{local_rank}")
    else:
        device = torch.device(name)

    if device.type == "cuda":
        count = torch.cuda.device_count()
        require(device.index < count, f"--device {name}: torch finds {count} CUDA devices here")
    if device.type == "mps":
        require(has_mps, "--device mps: torch finds no MPS device here")
    return device


def note_lost_kernels(architecture: str, device: torch.device) -> None:
    """Say, once, if an architecture that relies on its CPU kernels is to run on another device."""
    loss = ARCHITECTURES[architecture].without_kernels
    if loss and device.type != "cpu":
        _notice_once(
            f"The {architecture}'s fused kernels run only on a CPU. On {device.type} {loss}, so "
            "--device cpu may be faster."
        )


def _best_device_name(has_mps: bool) -> str:
    """What `auto` stands for on this computer."""
    problem = _why_no_cuda()
    if problem:
        _notice_once(f"Using the CPU: {problem}")
        return "cpu"
    is_only_process = int(os.environ.get("WORLD_SIZE", 1)) == 1
    if torch.cuda.is_available():
        return "cuda"
    if has_mps and is_only_process:  # no distributed backend supports MPS
        return "mps"
    return "cpu"


def _why_no_cuda() -> str:
    """The cause and the remedy, if there is an NVIDIA GPU that this torch cannot use; else ""."""
    if torch.cuda.is_available():
        major, minor = torch.cuda.get_device_capability(0)
        if _has_kernels_for(major, minor):
            return ""
        return (
            f"torch {torch.__version__} has no kernels for this GPU (compute capability "
            f"{major}.{minor}). {_INSTALL_ADVICE}; an older GPU needs one for an older CUDA, such "
            "as 12.6."
        )
    if os.environ.get("CUDA_VISIBLE_DEVICES") in _NO_VISIBLE_DEVICE:
        return ""
    gpu = _listed_gpu()
    if not gpu:
        return ""
    if torch.version.cuda is None:
        return f"there is a {gpu}, but torch {torch.__version__} is a CPU build. {_INSTALL_ADVICE}"
    return (
        f"there is a {gpu}, but torch cannot start CUDA {torch.version.cuda} on it. Update the "
        f"driver, or see its CUDA version in nvidia-smi. {_INSTALL_ADVICE}"
    )


def _has_kernels_for(major: int, minor: int) -> bool:
    """Whether this build of torch runs on a GPU of compute capability `major.minor`."""
    arch_list = " ".join(torch.cuda.get_arch_list())
    targets = re.findall(r"(sm|compute)_([0-9]+)([0-9])", arch_list)
    if not targets:  # the build does not say, so assume that it runs
        return True
    for kind, target_major, target_minor in targets:
        gpu_is_new_enough = (int(target_major), int(target_minor)) <= (major, minor)
        # "compute" code is compiled for any later GPU. "sm" code runs only within a major version.
        is_compatible = kind == "compute" or int(target_major) == major
        if gpu_is_new_enough and is_compatible:
            return True
    return False


@cache
def _listed_gpu() -> str:
    """The name of the first GPU that nvidia-smi lists, or "" if there is none."""
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        listing = subprocess.check_output(command, text=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return ""
    return listing.partition("\n")[0]


def has_native_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulation is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= _FIRST_BFLOAT16_CAPABILITY
    get_capabilities = getattr(torch.cpu, "get_capabilities", None)  # older torch lacks it
    if device.type != "cpu" or get_capabilities is None:
        return False
    features: dict[str, bool] = get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    """The dtype of matrix products. Weights and optimizer states are always float32."""
    wants_bfloat16 = name == "bfloat16" or (name == "auto" and has_native_bfloat16(device))
    return torch.bfloat16 if wants_bfloat16 else torch.float32


def games_per_pass(device: torch.device, wanted: int) -> int:
    """At most `wanted`. A CPU is fastest on few enough games to keep their activations in cache."""
    return min(wanted, _GAMES_IN_CACHE) if device.type == "cpu" else wanted


def keep_freed_memory() -> None:
    """Tell glibc to reuse the memory of freed tensors.

    By default glibc hands that memory back to the system, and the next step pays for a page fault
    on every page of every activation.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)  # 1 GiB
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)  # 32 MiB
