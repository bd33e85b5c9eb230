AC_INIT([opscope-gen], [0.2.0])
AC_CONFIG_SRCDIR([runtime/opscope.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Werror])
AM_SILENT_RULES([yes])

dnl The fitting loops rely on the vectorizer.
: "${CFLAGS=-g -O3}"
AC_PROG_CC
AC_PROG_CXX
AC_CANONICAL_HOST
AM_CONDITIONAL([CROSS_COMPILING], [test "$cross_compiling" = yes])
AS_CASE([$host], [x86_64-*linux* | aarch64-*linux*], [],
    [AC_MSG_ERROR([opscope-gen runs on Linux on x86-64 and AArch64])])

dnl Without a modifier, the default "cru" makes ar warn on every archive.
AC_SUBST([ARFLAGS], ["${AR_FLAGS=cr}"])
AM_PROG_AR
LT_INIT([pic-only])
AS_IF([test "$enable_shared$enable_static" != yesyes],
    [AC_MSG_ERROR([bundles carry both forms of libopscope, so neither can be disabled])])
AC_CHECK_FUNC([_Fork], [], [AC_MSG_ERROR([glibc 2.34 or later is needed])])

PKG_CHECK_MODULES([BASE], [jansson >= 2.13 libxxhash >= 0.8 libzip >= 1.7])
PKG_CHECK_MODULES([PCRE2], [libpcre2-8 >= 10.34])
PKG_CHECK_MODULES([PROTOBUF], [libprotobuf-c >= 1.3])
AC_CHECK_PROG([PROTOC_C], [protoc-c], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c, the compiler of protobuf-c, is needed])])
PKG_CHECK_MODULES([BLAS], [openblas lapacke])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([make check needs cmocka])])
PKG_INSTALLDIR

AC_ARG_VAR([LLVM_CONFIG], [the llvm-config of LLVM 18 or later])
AC_PATH_PROGS([LLVM_CONFIG], [llvm-config-19 llvm-config-20 llvm-config-18 llvm-config-21 llvm-config])
AS_IF([test -z "$LLVM_CONFIG"],
    [AC_MSG_ERROR([no LLVM was found; run scripts/setup.sh, or set LLVM_CONFIG])])
llvm_major=$("$LLVM_CONFIG" --version | cut -d. -f1)
AS_IF([test "$llvm_major" -lt 18],
    [AC_MSG_ERROR([$LLVM_CONFIG is LLVM $llvm_major, and 18 or later is needed; set LLVM_CONFIG])])
clang_program=$("$LLVM_CONFIG" --bindir)/clang
AS_IF([test ! -x "$clang_program"], [AC_MSG_ERROR([$clang_program is missing; install clang-$llvm_major])])
AC_DEFINE_UNQUOTED([CLANG_PROGRAM], ["$clang_program"], [The clang that matches the LLVM libraries.])
AC_DEFINE_UNQUOTED([LLVM_MAJOR_VERSION], [$llvm_major], [Their version.])
AC_SUBST([LLVM_CFLAGS], ["-isystem $("$LLVM_CONFIG" --includedir)"])
saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $LLVM_CFLAGS"
AC_CHECK_HEADER([clang-c/Index.h], [], [AC_MSG_ERROR([libclang is missing; install libclang-$llvm_major-dev])])
CPPFLAGS=$saved_cppflags

dnl Both libraries are loaded at run time, so that whatever compiles nothing can do without them.
soname_of() { $OBJDUMP -p "$[1]" 2>/dev/null | sed -n 's/^ *SONAME *//p'; }
llvm_libdir=$("$LLVM_CONFIG" --libdir)
llvm_soname=$(soname_of "$("$LLVM_CONFIG" --link-shared --libfiles)")
libclang_soname=$(soname_of "$llvm_libdir/libclang.so")
AS_IF([test -z "$llvm_soname" || test -z "$libclang_soname"],
    [AC_MSG_ERROR([$llvm_libdir must have libLLVM and libclang as shared libraries])])
AC_DEFINE_UNQUOTED([LLVM_SONAME], ["$llvm_soname"], [The name that libLLVM is loaded by.])
AC_DEFINE_UNQUOTED([LIBCLANG_SONAME], ["$libclang_soname"], [The name that libclang is loaded by.])
AC_DEFINE_UNQUOTED([LLVM_LIBDIR], ["$llvm_libdir"], [Where they are, if not on the loader's path.])

dnl So are OpenBLAS and LAPACKE; weights/quantize/blas.h says why.
AC_DEFUN([DEFINE_LOADED_LIBRARY], [
    loaded_libdir=$($PKG_CONFIG --variable=libdir $2)
    loaded_file=$loaded_libdir/lib$2.so
    test -f "$loaded_file" || loaded_file=$($CC -print-file-name=lib$2.so)
    loaded_soname=$(soname_of "$loaded_file")
    AS_IF([test -z "$loaded_soname"], [AC_MSG_ERROR([lib$2 is needed as a shared library])])
    AC_DEFINE_UNQUOTED([$1_SONAME], ["$loaded_soname"], [The name that lib$2 is loaded by.])
    AC_DEFINE_UNQUOTED([$1_LIBDIR], ["$loaded_libdir"], [Where it is, if not on the loader's path.])])
DEFINE_LOADED_LIBRARY([OPENBLAS], [openblas])
DEFINE_LOADED_LIBRARY([LAPACKE], [lapacke])

dnl Only the simulator's stand-in driver is compiled against cuda.h. NVRTC and the real driver are
dnl loaded at run time, and nvcc and nvdisasm serve only the tests.
AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda=DIR], [the CUDA toolkit; --without-cuda leaves that target out])],
    [], [with_cuda=check])
setup_cuda=$(cd "$srcdir" && pwd)/.cuda/nvidia/cu13
AS_CASE([$with_cuda],
    [no], [set --],
    [yes | check], [nvcc_folder=$(dirname "$(readlink -f "$(command -v nvcc)")")
        set -- "$CUDA_HOME" "$CUDA_PATH" "${nvcc_folder%/bin}" /usr/local/cuda /opt/cuda "$setup_cuda" /usr],
    [set -- "$with_cuda"])
AC_MSG_CHECKING([for cuda.h])
cuda_root=
for folder in "$[@]"; do
    AS_IF([test -n "$folder" && test -f "$folder/include/cuda.h"], [cuda_root=$(cd "$folder" && pwd); break])
done
AC_MSG_RESULT([${cuda_root:-no}])
AS_IF([test -n "$cuda_root"], [
    AC_DEFINE([WITH_CUDA], [1], [Whether the CUDA target is built.])
    AS_IF([test "$cuda_root" != /usr], [CUDA_CFLAGS="-isystem $cuda_root/include"])
], [test "$with_cuda" = check], [
    AC_MSG_WARN([the CUDA target is left out; run scripts/setup.sh, or give --with-cuda=DIR])
], [test "$with_cuda" != no], [
    AC_MSG_ERROR([cuda.h was not found; run scripts/setup.sh, or give --with-cuda=DIR])
])
dnl A program must not load libraries from a folder that is not there: anyone might make it later.
wheels_root=$(test ! -d "$setup_cuda" || echo "$setup_cuda")
AC_DEFINE_UNQUOTED([CUDA_ROOTS], ["$cuda_root", "$wheels_root"], [Where else NVRTC may be.])
AC_SUBST([CUDA_CFLAGS])
AM_CONDITIONAL([WITH_CUDA], [test -n "$cuda_root"])
AC_ARG_VAR([NVCC], [nvcc, for make check])
AC_ARG_VAR([NVDISASM], [nvdisasm, for make check])
cuda_path=$cuda_root/bin:$setup_cuda/bin:$PATH
AC_PATH_PROG([NVCC], [nvcc], [], [$cuda_path])
AC_PATH_PROG([NVDISASM], [nvdisasm], [], [$cuda_path])

dnl The Vulkan loader is found at run time, so only its headers are needed here.
AC_ARG_WITH([vulkan],
    [AS_HELP_STRING([--with-vulkan=DIR],
        [a prefix with Vulkan's headers, glslang and SPIRV-Tools; --without-vulkan leaves that target out])],
    [], [with_vulkan=check])
AS_CASE([$with_vulkan],
    [no], [],
    [yes | check], [SPIRV_LIBS="$($PKG_CONFIG --libs spirv 2>/dev/null || echo -lglslang -lSPIRV-Tools-opt -lSPIRV-Tools)"
        SPIRV_LIBS="$SPIRV_LIBS -lglslang-default-resource-limits"],
    [vulkan_root=$(cd "$with_vulkan" && pwd)
        VULKAN_CFLAGS="-isystem $vulkan_root/include"
        SPIRV_LIBS="-L$vulkan_root/lib -Wl,-rpath,$vulkan_root/lib -lglslang -lglslang-default-resource-limits"
        SPIRV_LIBS="$SPIRV_LIBS -lSPIRV-Tools-opt -lSPIRV-Tools"])
AC_MSG_CHECKING([for Vulkan's headers, glslang and SPIRV-Tools])
have_vulkan=no
saved_libs=$LIBS
CPPFLAGS="$CPPFLAGS $VULKAN_CFLAGS"
LIBS="$SPIRV_LIBS -lstdc++ $LIBS -lm"
AS_IF([test "$with_vulkan" != no], [AC_LINK_IFELSE([AC_LANG_PROGRAM([[
    #include <glslang/Include/glslang_c_interface.h>
    #include <glslang/Public/resource_limits_c.h>
    #include <spirv-tools/libspirv.h>
    #include <vulkan/vulkan_core.h>]], [[
    glslang_program_SPIRV_generate(0, GLSLANG_STAGE_COMPUTE);
    return !glslang_default_resource() + !spvSoftwareVersionString() + VK_VERSION_1_3;]])],
    [have_vulkan=yes])])
CPPFLAGS=$saved_cppflags
LIBS=$saved_libs
AC_MSG_RESULT([$have_vulkan])
AS_IF([test "$have_vulkan" = yes], [
    AC_DEFINE([WITH_VULKAN], [1], [Whether the Vulkan target is built.])
], [test "$with_vulkan" = check], [
    AC_MSG_WARN([the Vulkan target is left out; run scripts/setup.sh, or give --with-vulkan=DIR])
], [test "$with_vulkan" != no], [
    AC_MSG_ERROR([they were not found; run scripts/setup.sh, or give --with-vulkan=DIR])
])
AC_SUBST([VULKAN_CFLAGS])
AC_SUBST([SPIRV_LIBS])
AM_CONDITIONAL([WITH_VULKAN], [test "$have_vulkan" = yes])
AC_ARG_VAR([NEWER_VULKAN], [a prefix with a glslang and a lavapipe that have cooperative matrices, for make check])
AS_IF([test -z "$NEWER_VULKAN" && test -f "$srcdir/.vulkan/lib/libglslang.so"],
    [NEWER_VULKAN=$(cd "$srcdir/.vulkan" && pwd)])
AM_CONDITIONAL([WITH_NEWER_VULKAN], [test "$have_vulkan" = yes && test -n "$NEWER_VULKAN"])

dnl The plug-in needs ggml's private headers, and none of its libraries.
AC_ARG_WITH([ggml],
    [AS_HELP_STRING([--with-ggml=DIR], [a llama.cpp or ggml source tree, to build libggml-opscope.so for])],
    [], [with_ggml=no])
GGML_SOURCE=
AS_IF([test "$with_ggml" != no], [
    AS_IF([test "$cross_compiling" = yes],
        [AC_MSG_ERROR([--with-ggml needs the built-in kernels, which cannot be cross-compiled])])
    AC_MSG_CHECKING([for ggml's source])
    for folder in "$with_ggml" "$with_ggml/ggml"; do
        AS_IF([test -f "$folder/src/ggml-cpu/traits.h"], [GGML_SOURCE=$(cd "$folder" && pwd)])
    done
    AC_MSG_RESULT([${GGML_SOURCE:-no}])
    AS_CASE([$GGML_SOURCE],
        [""], [AC_MSG_ERROR([--with-ggml=$with_ggml: that folder has no src/ggml-cpu/traits.h, nor has its ggml/; give the source tree of a recent llama.cpp or ggml])],
        [*\'*], [AC_MSG_ERROR([--with-ggml: the folder's name must have no apostrophe])])
    $SHELL "$srcdir/integrations/ggml/describe-source.sh" "$GGML_SOURCE" >/dev/null ||
        AC_MSG_ERROR([--with-ggml=$with_ggml cannot be used])
])
AC_SUBST([GGML_SOURCE])
AM_CONDITIONAL([WITH_GGML], [test -n "$GGML_SOURCE"])

dnl The provider needs only ONNX Runtime's headers. Its releases, Debian and conda-forge each keep
dnl them in another folder.
AC_ARG_WITH([onnxruntime],
    [AS_HELP_STRING([--with-onnxruntime=DIR],
        [a folder with ONNX Runtime's include/, to build libopscope-onnxruntime.so])],
    [], [with_onnxruntime=no])
ONNXRUNTIME_HEADERS=
AS_IF([test "$with_onnxruntime" != no], [
    AS_IF([test "$cross_compiling" = yes],
        [AC_MSG_ERROR([--with-onnxruntime needs the built-in kernels, which cannot be cross-compiled])])
    AC_MSG_CHECKING([for ONNX Runtime's headers])
    for folder in include/onnxruntime/core/session include/onnxruntime include; do
        api_version=$(sed -n 's/^#define ORT_API_VERSION //p' "$with_onnxruntime/$folder/onnxruntime_c_api.h" 2>/dev/null)
        AS_IF([test "${api_version:-0}" -ge 24],
            [ONNXRUNTIME_HEADERS=$(cd "$with_onnxruntime/$folder" && pwd)])
    done
    AC_MSG_RESULT([${ONNXRUNTIME_HEADERS:-no}])
    AS_CASE([$ONNXRUNTIME_HEADERS],
        [""], [AC_MSG_ERROR([--with-onnxruntime=$with_onnxruntime: that folder has no recent onnxruntime_c_api.h under include/; give the prefix of ONNX Runtime 1.24 or later])],
        [*\'*], [AC_MSG_ERROR([--with-onnxruntime: the folder's name must have no apostrophe])])
])
AC_SUBST([ONNXRUNTIME_HEADERS])
AM_CONDITIONAL([WITH_ONNXRUNTIME], [test -n "$ONNXRUNTIME_HEADERS"])

AC_ARG_VAR([PYTHON], [a Python with pytest, NumPy, ml_dtypes, safetensors and gguf, for make check])
AC_PATH_PROGS([PYTHON], [python3], [python3])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

dnl The libraries are loaded by programs that have no sanitizer, so theirs only traps. gcc's shared
dnl UBSan would not write its reports where ASan's go.
AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan, for make check])])
AS_IF([test "$enable_sanitizers" = yes], [
    undefined=-fsanitize=undefined,float-cast-overflow
    AC_SUBST([SANITIZERS], ["-fsanitize=address $undefined -fno-sanitize-recover=all"])
    AC_SUBST([LIBRARY_SANITIZERS], ["$undefined -fsanitize-undefined-trap-on-error"])
    AC_CHECK_DECL([__clang__], [], [SANITIZERS="$SANITIZERS -static-libasan -static-libubsan"])
])
AM_CONDITIONAL([WITH_SANITIZERS], [test "$enable_sanitizers" = yes])

AC_CONFIG_FILES([Makefile runtime/opscope.pc])
AC_OUTPUT
