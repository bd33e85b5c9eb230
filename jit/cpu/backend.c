/* The CPU backend: libclang's check, clang, LLVM, then ORC. */
#include "jit/backend.h"

#include "jit/cpu/clang.h"
#include "jit/cpu/contract.h"
#include "jit/cpu/guest.h"
#include "jit/cpu/llvm.h"

static status_t compile(const generated_plan_t *plan, size_t unit, const architecture_t *arch,
                        buffer_t *object) {
    TRY(check_contract(plan, unit, arch));
    SCOPED(buffer_free) buffer_t bitcode = {0};
    TRY(clang_emit_bitcode(&plan->sources[unit], arch, &bitcode));
    return llvm_emit_object(&bitcode, object);
}

static status_t make_artifact(const library_plan_t *plan, size_t unit, artifact_t *out) {
    *out = (artifact_t){.sources = {{"c", buffer_text(&plan->generated.sources[unit])}}};
    return OK;
}

static const backend_t under_emulator = {
    .check_load_tools = guest_check_tools, .load = guest_load, .unload = guest_unload};

const backend_t cpu_backend = {.identify_compiler = clang_identify,
                               .compile = compile,
                               .load = llvm_load,
                               .unload = llvm_unload,
                               .make_artifact = make_artifact,
                               .emulated = &under_emulator};
