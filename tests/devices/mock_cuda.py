"""A CUDA driver without a GPU. The real cuda-bindings loads it, so every call is marshalled as on a real one.

It runs the optimised LLVM IR that each PTX module came from, on the CPU. Its addresses cannot be read by the
host, new memory holds NaN, and the prototypes are those of `cuda.h`.
"""

import collections
import ctypes
import mmap
import re
import subprocess
import traceback
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from fusile.lowlevel.assemble import Effort, object_code
from fusile.lowlevel.machines import host_machine
from fusile.runtime.loader import load
from fusile.targets.gpu import kernels, ptx

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_CONTEXT, NOT_FOUND, LAUNCH_FAILED = 1, 2, 100, 201, 500, 719
UNREADABLE = 1 << 55  # added to every address
CONTEXT, MARK = 0xC0, "\n//IR "
SIMULATED = {
    kernels.THREAD_ID: "simulated_thread",
    kernels.BLOCK_ID: "simulated_block",
    kernels.BARRIER: "simulated_barrier",
    kernels.SHUFFLE: "simulated_shuffle",
}
PROTOTYPES = {
    "cuInit": [c_uint],
    "cuDeviceGetCount": [POINTER(c_int)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetName": [c_void_p, c_int, c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuDeviceTotalMem": [POINTER(c_size_t), c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuGetErrorString": [c_int, POINTER(c_char_p)],
    "cuCtxPushCurrent": [c_void_p],
    "cuPointerGetAttribute": [POINTER(c_int), c_int, c_uint64],
}
IN_A_CONTEXT = {
    "cuCtxPopCurrent": [POINTER(c_void_p)],
    "cuCtxSynchronize": [],
    "cuMemAlloc": [POINTER(c_uint64), c_size_t],
    "cuMemFree": [c_uint64],
    "cuMemcpyHtoDAsync": [c_uint64, c_void_p, c_size_t, c_void_p],
    "cuMemcpyDtoHAsync": [c_void_p, c_uint64, c_size_t, c_void_p],
    "cuStreamSynchronize": [c_void_p],
    "cuEventCreate": [POINTER(c_void_p), c_uint],
    "cuEventRecord": [c_void_p, c_void_p],
    "cuStreamWaitEvent": [c_void_p, c_void_p, c_uint],
    "cuEventDestroy": [c_void_p],
    "cuModuleLoadData": [POINTER(c_void_p), c_char_p],
    "cuModuleGetFunction": [POINTER(c_void_p), c_void_p, c_char_p],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, POINTER(POINTER(c_uint64)), c_void_p],
}
Function = collections.namedtuple("Function", "name library pointers count threads cooperates")


class Driver:
    def __init__(self, folder):
        source, library = Path(__file__).with_name("simulator.c"), folder / "libcuda.so.1"
        subprocess.run(
            ["cc", "-O1", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", source, "-o", library], check=True
        )
        self.library = ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
        self.library.simulate.argtypes = [c_void_p, c_void_p, c_int, c_int, c_int]
        self.calls, self.streams, self.failures = [], set(), {}  # `failures` gives a status by name
        self.memory, self.capacity, self.devices, self.depth = {}, 1 << 30, 1, 0
        self.functions, self.images, self.copying = [None], [], []
        self.events, self.orders = {}, []  # each order is a stream, and one that was made to wait for it
        self._callbacks = {
            name: self._callback(name, types) for name, types in (PROTOTYPES | IN_A_CONTEXT).items()
        }
        self._finder = ctypes.CFUNCTYPE(c_void_p, c_char_p)(
            lambda name: ctypes.cast(self._callbacks.get(name.decode()), c_void_p).value
        )
        self.library.mock_set_finder(self._finder)
        plain = ptx.ptx
        ptx.ptx = lambda *given: (
            plain(*given) + MARK.join(["", *str(ptx.optimised(*given)).splitlines()]) + "\n"
        )

    def _callback(self, name, types):
        def call(*arguments):
            self.calls.append(name)
            if name in IN_A_CONTEXT and not self.depth:
                return INVALID_CONTEXT
            try:
                return self.failures.get(name) or getattr(self, name)(*arguments) or 0
            except Exception:
                traceback.print_exc()
                return INVALID_VALUE

        return ctypes.CFUNCTYPE(c_int, *types)(call)

    def host_address(self, address, size=0):
        assert any(start <= address and address + size <= start + n for start, (_, n) in self.memory.items())
        return address - UNREADABLE

    # Devices and contexts

    def cuInit(self, flags):
        return INVALID_VALUE if flags else 0 if self.devices else NO_DEVICE

    def cuDeviceGetCount(self, count):
        count[0] = self.devices

    def cuDeviceGet(self, device, ordinal):
        assert ordinal < self.devices
        device[0] = ordinal

    def cuDeviceGetName(self, name, length, device):
        ctypes.memmove(name, b"Mock H100\0".ljust(length, b"?"), length)

    def cuDeviceGetAttribute(self, value, attribute, device):
        value[0] = {75: 9, 76: 0}[attribute]  # the compute capability

    def cuDeviceTotalMem(self, size, device):
        size[0] = 80 << 30

    def cuDevicePrimaryCtxRetain(self, context, device):
        context[0] = CONTEXT

    def cuGetErrorString(self, status, text):
        text[0] = b"out of memory" if status == OUT_OF_MEMORY else b"it went wrong"

    def cuPointerGetAttribute(self, value, attribute, address):
        assert attribute == 9 and self.host_address(address)  # the ordinal
        value[0] = 0

    def cuCtxPushCurrent(self, context):
        assert context == CONTEXT
        self.depth += 1

    def cuCtxPopCurrent(self, context):
        self.depth, context[0] = self.depth - 1, CONTEXT

    # Memory. A copy to the host happens only when something waits for it.

    def cuMemAlloc(self, address, size):
        assert size
        if size + sum(taken for _, taken in self.memory.values()) > self.capacity:
            return OUT_OF_MEMORY
        pages = mmap.mmap(-1, size)
        data = np.frombuffer(pages, np.uint8)
        data[:] = 0xFF
        address[0] = data.ctypes.data + UNREADABLE
        self.memory[address[0]] = data, size

    def cuMemFree(self, address):
        del self.memory[address]

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        self.streams.add(stream)
        ctypes.memmove(self.host_address(target, size), source, size)

    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        self.streams.add(stream)
        self.copying.append((target, ctypes.string_at(self.host_address(source, size), size), size))

    def cuStreamSynchronize(self, stream):
        self.cuCtxSynchronize()

    def cuCtxSynchronize(self):
        while self.copying:
            ctypes.memmove(*self.copying.pop())

    # Events

    def cuEventCreate(self, event, flags):
        assert flags == 2  # no timing
        event[0] = max(self.events, default=0) + 1
        self.events[event[0]] = None

    def cuEventRecord(self, event, stream):
        assert event in self.events
        self.events[event] = stream

    def cuStreamWaitEvent(self, stream, event, flags):
        assert self.events[event] and not flags
        self.orders.append((self.events[event], stream))

    def cuEventDestroy(self, event):
        del self.events[event]

    # Kernels

    def cuModuleLoadData(self, module, image):
        assembly, *lines = image.decode().split(MARK)
        source = "\n".join(line for line in lines if not line.startswith("target "))
        name, header = re.search(r"\.entry (\w+)\((.*?)\)", assembly, re.S).groups()
        count, types = header.count(".param"), re.search(rf"@{name}\((.*)\)", source)[1].split(", ")
        assert count == len(types) == header.count(".param .u64")
        types = [re.match(r"ptr addrspace\(\d\)|ptr|i64", each)[0] for each in types]
        for intrinsic, function in SIMULATED.items():
            source = source.replace(intrinsic, function)
        source = re.sub(r'ptx_kernel |"target-\w+"="[^"]*"', "", source)
        source += "\ndefine void @entry(ptr %words) {\n"
        for n, kind in enumerate(types):
            source += f"%at{n} = getelementptr i64, ptr %words, i64 {n}\n%word{n} = load {kind}, ptr %at{n}\n"
        words = ", ".join(f"{kind} %word{n}" for n, kind in enumerate(types))
        source += f"call void @{name}({words})\nret void\n}}"
        library = load([object_code(source, host_machine(), Effort.LEAST)], ["entry"])
        threads, cooperates = (
            int(re.search(r"\.reqntid (\d+)", assembly)[1]),
            re.search(r"bar\.sync|shfl", assembly),
        )
        module[0], pointers = len(self.functions), len(types) - types.count("i64")
        self.functions.append(Function(name, library, pointers, count, threads, bool(cooperates)))
        self.images.append(assembly)

    def cuModuleGetFunction(self, function, module, name):
        function[0] = module
        return 0 if self.functions[module].name == name.decode() else NOT_FOUND

    def cuLaunchKernel(self, handle, blocks, *rest):
        (*sizes, stream, parameters, extra), function = rest, self.functions[handle]
        assert blocks > 0 and sizes == [1, 1, function.threads, 1, 1, 0] and extra is None
        self.streams.add(stream)
        words = (c_uint64 * function.count)(*(parameters[n][0] for n in range(function.count)))
        words[: function.pointers] = [each - UNREADABLE for each in words[: function.pointers]]
        faults = self.library.simulate(
            function.library["entry"], words, blocks, function.threads, function.cooperates
        )
        return LAUNCH_FAILED if faults else 0


class Blas:
    """cuBLAS as its manual describes it: by columns."""

    def __init__(self, driver, signatures):
        self.driver, self.stream, self.products = driver, None, 0
        self.start_status = self.product_status = 0
        for name, types in signatures.items():
            method = {"cublasCreate_v2": self._create, "cublasSetStream_v2": self._set_stream}.get(name)
            dtype = {"S": "f4", "D": "f8", "C": "c8", "Z": "c16"}[name[6]]
            method = method or (lambda *arguments, dtype=dtype: self._gemm(np.dtype(dtype), *arguments))
            setattr(self, name, ctypes.CFUNCTYPE(c_int, *types)(method))

    def _create(self, handle):
        handle[0] = 7
        return self.start_status if self.driver.depth else 1

    def _set_stream(self, handle, stream):
        self.stream = stream
        return 0

    def _gemm(self, dtype, handle, turns_a, turns_b, m, n, k, alpha, *rest):
        a, b, beta, c, count = rest[:3], rest[3:6], rest[6], rest[7:10], rest[10]

        def at(address, shape=(), strides=()):
            size = 1 + sum((extent - 1) * step for extent, step in zip(shape, strides))
            memory = (ctypes.c_char * (size * dtype.itemsize)).from_address(address)
            return np.ndarray(shape, dtype, memory, 0, [step * dtype.itemsize for step in strides])

        def matrices(address, leading, stride, rows, columns, turned=False):
            rows, columns = (columns, rows) if turned else (rows, columns)
            assert leading >= rows
            stored = at(self.driver.host_address(address), (count, rows, columns), (stride, 1, leading))
            return stored.mT if turned else stored

        if self.product_status:
            return self.product_status
        assert handle == 7 and at(alpha) == 1 and at(beta) == 0
        matrices(*c, m, n)[...] = matrices(*a, m, k, turns_a) @ matrices(*b, k, n, turns_b)
        self.products += 1
        return 0
