"""Turns a finished module for a device into code that can be stored, or into text."""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from fusile.analysis.structure import host_function
from fusile.dialects import gpu, kernel
from fusile.dialects.scalar import declare_callees
from fusile.dialects.text import parse_module
from fusile.errors import DeviceError
from fusile.lowlevel.gpus import CUDA, Gpu
from fusile.lowlevel.machines import Machine
from fusile.runtime.devices.kernels import DeviceCode, KernelCode, Variant
from fusile.targets.cpu import linking
from fusile.targets.gpu import ptx
from fusile.targets.gpu.host import host_source
from fusile.targets.gpu.kernels import launch_module
from fusile.targets.gpu.launches import Launch, launches_of
from fusile.targets.gpu.opencl_c import opencl_c
from fusile.targets.gpu.plans import likely_variants, plan_source


def _llvm(launch: Launch, variant: Variant, device: Gpu) -> str:
    return ptx.llvm_text(launch_module(launch, variant, device), launch.name, launch.threads)


def _image(launch: Launch, variant: Variant, device: Gpu) -> str:
    if device.api == CUDA:
        return ptx.ptx([_llvm(launch, variant, device)], device.name)
    source = opencl_c(launch_module(launch, variant, device), launch.threads)
    if not device.has_float64 and "double" in source:
        raise DeviceError(f"{device.name} has no float64 (cl_khr_fp64), which this program computes with")
    return source


def emit_variant(code: KernelCode, number: int, variant: Variant) -> str:
    (function,) = kernel.kernels_of(parse_module(code.text))
    return _image(launches_of(function)[number], variant, code.gpu)


def _alone(functions: list[func.FuncOp]) -> ModuleOp:
    module = ModuleOp([function.clone() for function in functions])
    for function in module.ops:
        function.attributes.pop(kernel.LIKELY_SIZES, None)
    declare_callees(module)
    return module


def _kernel_code(function: func.FuncOp, device: Gpu) -> KernelCode:
    """The likely variants are emitted now, so that nothing has run yet if the device cannot have them."""
    launches = launches_of(function)
    threads = tuple(each.threads for each in launches)
    code = KernelCode(function.sym_name.data, str(_alone([function])), plan_source(function), threads, device)
    for number, (launch, variant) in enumerate(zip(launches, likely_variants(function))):
        code.image(number, variant, lambda: _image(launch, variant, device))  # noqa: B023
    return code


def device_code(module: ModuleOp, machine: Machine, device: Gpu) -> DeviceCode:
    kernels = kernel.kernels_of(module)
    on_device = [_kernel_code(each, device) for each in kernels if gpu.is_for_device(each)]
    on_host = _alone([each for each in kernels if not gpu.is_for_device(each)])
    return DeviceCode(
        *host_source(host_function(module), {each.name for each in on_device}),
        tuple(on_device),
        tuple(each.sym_name.data for each in kernel.kernels_of(on_host)),
        tuple(linking.kernel_objects(on_host, machine)),
    )


def _likely_launches(module: ModuleOp) -> Iterator[tuple[Launch, Variant]]:
    for function in filter(gpu.is_for_device, kernel.kernels_of(module)):
        yield from zip(launches_of(function), likely_variants(function))


def llvm_text(module: ModuleOp, device: Gpu) -> str:
    return "\n".join(_llvm(*each, device) for each in _likely_launches(module))


def assembly_text(module: ModuleOp, device: Gpu) -> str:
    """One PTX module, or one OpenCL C program, with every launch."""
    if device.api == CUDA:
        return ptx.ptx([_llvm(*each, device) for each in _likely_launches(module)], device.name)
    return "\n".join(_image(*each, device) for each in _likely_launches(module))
