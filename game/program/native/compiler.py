"""Compiles kernels for this processor, each once in a process."""

import inspect
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any

from llvmlite import binding, ir

from game.program.native.language import INT32, Code, Columns, Kernel, Value

_compiling = threading.Lock()
_addresses: dict[tuple[Kernel, int], int] = {}
_engines: list[Any] = []
"""Keeps LLVM's execution engines alive, since compiled code is freed with the engine that made it."""


@cache
def _features() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        return binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on some systems, and then uses what all their processors have.
        return binding.FeatureMap()


def batch_lanes() -> int:
    """Return the number of rows in a block of a batch: as many as fill four of the widest vector registers."""
    if _features().get("avx512f"):
        return 32
    return 16 if _features().get("avx") else 8


def addresses_of(kernels: Iterable[Kernel], lanes: int) -> dict[Kernel, int]:
    """Return the address of each kernel's machine code for blocks of `lanes` rows, compiling it if needed."""
    wanted = list(dict.fromkeys(kernels))
    with _compiling:
        missing = [kernel for kernel in wanted if (kernel, lanes) not in _addresses]
        if missing:
            _compile(missing, lanes)
        return {kernel: _addresses[kernel, lanes] for kernel in wanted}


def _compile(kernels: list[Kernel], lanes: int) -> None:
    features = _features().flatten()
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(binding.get_host_cpu_name(), features, opt=1, jit=True)
    source = ir.Module()
    source.triple, source.data_layout = machine.triple, str(machine.target_data)
    for number, kernel in enumerate(kernels):
        _write(kernel, Code(source, f"kernel{number}", lanes))
    module = binding.parse_assembly(str(source))
    module.verify()
    # The kernels are vectorised by hand, so they need few of LLVM's passes, and compile quickly.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(1)))
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    _engines.append(engine)
    for number, kernel in enumerate(kernels):
        _addresses[kernel, lanes] = engine.get_function_address(f"kernel{number}")


def _write(kernel: Kernel, code: Code) -> None:
    """Emit a kernel, with each argument read as its parameter's annotation says."""
    arguments: list[Any] = []
    for place, parameter in enumerate(list(inspect.signature(kernel).parameters.values())[1:]):
        word = code.arguments[place]
        if parameter.annotation is Value:
            arguments.append(word)
        elif parameter.annotation is Columns:
            arguments.append(Columns(code.workspace, code.array_at(word, INT32)))
        else:
            arguments.append(code.array_at(word, parameter.annotation.element))
    kernel(code, *arguments)
    code.builder.ret_void()
