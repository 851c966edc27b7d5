"""Finds the device that a target names."""

import functools

from fusile.errors import DeviceError
from fusile.lowlevel.gpus import CUDA, OPENCL, Gpu, cuda_gpu
from fusile.runtime.devices import cuda, opencl
from fusile.runtime.devices.queues import Device


@functools.cache
def open_device(target: str) -> Device:
    """The first device that fits the target. Raises `DeviceError` if there is none."""
    api, _, kind = target.partition(":")
    if api == OPENCL:
        found = opencl.devices()
        if fitting := [each for each in found if kind in ("", each.kind)]:
            return fitting[0]
        others = ", ".join(f"{each.name} ({each.kind})" for each in found)
        raise DeviceError(
            f"there is no OpenCL device{kind and f' of type {kind}'}{others and f'; only {others}'}"
        )
    if not (gpus := cuda.devices()):
        raise DeviceError("there is no CUDA device")
    return checked(gpus[0], target)


def checked(device: cuda.CudaDevice, target: str) -> cuda.CudaDevice:
    if ":" in target and int(target.rpartition("_")[2]) > device.capability:
        raise DeviceError(f"{device.name} is sm_{device.capability}, so it cannot run code for {target}")
    return device


def gpu_for(target: str) -> Gpu:
    """The description of a target's GPU. A target that names a CUDA architecture needs no device."""
    if target.startswith(f"{CUDA}:"):
        return cuda_gpu(int(target.rpartition("_")[2]))
    return open_device(target).gpu


def listing() -> list[tuple[str, str]]:
    """The name of the interface and a description for each device, as `fusile info` shows them."""
    rows = []
    for api, find in ((CUDA, cuda.devices), (OPENCL, opencl.devices)):
        try:
            rows += [(api, text) for text in map(_description, find())] or [(api, "none")]
        except DeviceError as error:
            rows.append((api, f"none: {error}"))
    return rows


def _description(device: Device) -> str:
    facts = [
        device.kind if isinstance(device, opencl.OpenClDevice) else device.gpu.name,
        f"{device.memory_bytes / 2**30:.1f} GiB",
        *["no float64"] * (not device.gpu.has_float64),
        *["no float32 subnormals"] * (not device.gpu.has_subnormals),
        *["inexact float32 division"] * (not device.gpu.has_exact_division),
    ]
    return f"{device.name} ({', '.join(facts)})"
