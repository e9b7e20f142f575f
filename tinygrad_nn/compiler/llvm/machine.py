"""The processor, and turning LLVM IR into code that it can call."""

from __future__ import annotations

import functools
import itertools
import os
import threading
from dataclasses import dataclass
from typing import Any

_lock = threading.RLock()  # LLVM's objects are not safe to share between threads
_serial = itertools.count()
if hasattr(os, "register_at_fork"):  # a child must not inherit LLVM in the middle of a compile
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    #: Whether a load or store can cheaply leave out some lanes.
    masks: bool


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


@functools.cache
def host() -> Target:
    llvm = _llvm()
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    avx512 = all(features.get(f"avx512{part}") for part in ("f", "vl", "bw", "dq"))
    vector_bytes = 64 if avx512 else 32 if features.get("avx") else 16
    registers = 32 if avx512 or not triple.startswith("x86") else 16
    return Target(triple, llvm.get_host_cpu_name(), features.flatten(), vector_bytes, registers, avx512)


@functools.cache
def _machine(target: Target) -> Any:
    return (
        _llvm()
        .Target.from_triple(target.triple)
        .create_target_machine(
            cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small", jit=True
        )
    )


@functools.cache
def _engine() -> Any:
    return _llvm().create_lljit_compiler(use_jit_link=True)  # it keeps code and constants within reach


def object_code(text: str, target: Target) -> bytes:
    """Compile a module. It is vectorised already; all that is left is to join tiny kernels."""
    with _lock:
        llvm, machine = _llvm(), _machine(target)
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = target.triple, str(machine.target_data)
            module.verify()
            if "alwaysinline" in text:
                with llvm.create_new_module_pass_manager() as passes:
                    passes.add_always_inliner_pass()
                    passes.add_sroa_pass()
                    passes.add_new_gvn_pass()
                    passes.run(
                        module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
                    )
            return machine.emit_object(module)


def load(text: str, target: Target, *names: str) -> Any:
    """The compiled module. `library[name]` is a function's address, for as long as the library is kept."""
    with _lock:
        library = _llvm().JITLibraryBuilder().add_object_img(object_code(text, target)).add_current_process()
        for name in names:
            library.export_symbol(name)
        return library.link(_engine(), f"library{next(_serial)}")
