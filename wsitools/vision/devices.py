"""Where networks run, and in what type of number."""

from operator import attrgetter

import torch

from wsitools.errors import UsageError

_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
# Fusion and bfloat16 on CPU need these, which torch may drop in any release.
PRIVATE_TORCH_FUNCTIONS = (
    "cpu._is_avx2_supported",
    "cpu._is_avx512_bf16_supported",
    "ops.mkldnn._is_mkldnn_bf16_supported",
    "ops.mkldnn._reorder_convolution_weight",
    "ops.mkldnn._reorder_linear_weight",
    "ops.mkldnn._linear_pointwise",
    "ops.mkldnn._convolution_pointwise",
    "ops.mkldnn._convolution_pointwise_.binary",
)


def has_private_functions() -> bool:
    try:
        attrgetter(*PRIVATE_TORCH_FUNCTIONS)(torch)
    except AttributeError:
        return False
    return True


def use_threads(jobs: int) -> None:
    """Set the threads that the calling thread computes with."""
    torch.get_num_threads()  # Its set-up on first use would otherwise undo the next line.
    torch.set_num_threads(jobs)


def choose_device(name: str | None) -> torch.device:
    torch.backends.cudnn.allow_tf32 = False  # Or float32 convolutions would keep only 10 bits.
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, colon, number = str(name).lower().partition(":")
    if kind == "cpu" and not colon:
        return torch.device("cpu")
    if kind != "cuda" or (colon and not number.isdecimal()):
        raise UsageError(f"no device '{name}'; give cpu, cuda or cuda:N")
    count = torch.cuda.device_count()
    if int(number or 0) >= count:
        raise UsageError(
            f"no device '{name}': PyTorch sees {count} GPUs; "
            f"give {'a number below that' if count else '--device cpu'}"
        )
    device = torch.device("cuda", int(number or 0))
    torch.cuda.set_device(device)  # Or pinned memory and streams would open GPU 0 too.
    return device


def choose_precision(name: str | None, device: torch.device, bfloat16_safe: bool) -> torch.dtype:
    """Some CPUs run bfloat16 twice as fast. It is used where it is known to be accurate."""
    if name in _PRECISIONS:
        return _PRECISIONS[name]
    if name not in (None, "auto"):
        raise UsageError(f"unknown precision '{name}'; give auto, {', '.join(_PRECISIONS)}")
    if device.type == "cuda":
        return torch.float16
    fast = has_private_functions() and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if bfloat16_safe and fast else torch.float32


def computing_in(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    halved = dtype != torch.float32
    return torch.autocast(device.type, dtype if halved else None, enabled=halved)
