"""Where networks run, and in what type of number."""

import torch

from wsitools.errors import UsageError

_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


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
    return torch.device("cuda", int(number or 0))


def choose_precision(name: str | None, device: torch.device, tolerant: bool) -> torch.dtype:
    """`tolerant` work gives the same answers in bfloat16, which some CPUs run twice as fast."""
    if name in _PRECISIONS:
        return _PRECISIONS[name]
    if name not in (None, "auto"):
        raise UsageError(f"no precision '{name}'; give auto, {', '.join(_PRECISIONS)}")
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if tolerant and torch.cpu._is_avx512_bf16_supported() else torch.float32


def computing_in(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    halved = dtype != torch.float32
    return torch.autocast(device.type, dtype if halved else None, enabled=halved)
