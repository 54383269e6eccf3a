"""Finds the GPUs that can compute. torch also counts those that its build or the driver cannot."""

import torch


def usable_devices() -> tuple[list[str], str]:
    """Their names, and why any other is not among them."""
    count = torch.cuda.device_count()
    faults = {f"cuda:{number}": fault_of(f"cuda:{number}") for number in range(count)}
    reasons = [f"{device} failed with {fault}" for device, fault in faults.items() if fault]
    usable = [device for device, fault in faults.items() if not fault]
    return usable, "; ".join(reasons) if count else "torch sees none"


def fault_of(device: str) -> str | None:
    """Tries torch's own kernels, cuBLAS and cuDNN."""
    try:
        ones = torch.ones(1, 8, 8, 8, device=device)
        products = ones.half() @ ones.half()
        torch.conv2d(products.float(), ones).item()
    except Exception as error:  # Drivers' and builds' errors share no base class.
        return str(error).strip().partition("\n")[0].rstrip(".")
    return None
