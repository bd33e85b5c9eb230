/* The CPU backend: libclang's check, clang, LLVM, then ORC. */
#include "jit/backend.h"

#include "jit/cpu/clang.h"
#include "jit/cpu/contract.h"
#include "jit/cpu/llvm.h"
#include "runtime/cpu.h"

static status find_device(device *out) {
    *out = (device){.features = opscope_cpu_features(), .cache_bytes = opscope_cpu_cache_bytes()};
    opscope_cpu_name(out->name, sizeof out->name);
    return OK;
}

static status compile(const draft *plan, size_t unit, const architecture *arch, buffer *object) {
    TRY(check_contract(plan, unit, arch));
    SCOPED(buffer_free) buffer bitcode = {0};
    TRY(clang_emit_bitcode(&plan->sources[unit], arch->compiler_flags, &bitcode));
    return llvm_emit_object(&bitcode, object);
}

const backend cpu_backend = {find_device, clang_identify, compile, llvm_load, llvm_unload};
