## The PTX simulator and its stand-in driver. libtool would hide the library in .libs and install a
## libcuda.so for linkers to find, so it is linked as a program is.

if WITH_CUDA
noinst_LIBRARIES += libptxsim.a
ptxsimdir = $(pkglibdir)/ptxsim
ptxsim_PROGRAMS = ptxsim/libcuda.so.1
endif

libptxsim_a_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) $(CUDA_CFLAGS)
libptxsim_a_CFLAGS = $(LIBRARY_CFLAGS) -fPIC -fno-semantic-interposition
libptxsim_a_SOURCES = \
    jit/ptxsim/driver/calls.c jit/ptxsim/driver/contexts.c jit/ptxsim/driver/devices.c \
    jit/ptxsim/driver/driver.h jit/ptxsim/driver/graphs.c jit/ptxsim/driver/launch.c \
    jit/ptxsim/driver/memory.c jit/ptxsim/driver/modules.c jit/ptxsim/driver/objects.c \
    jit/ptxsim/driver/streams.c jit/ptxsim/failure.h jit/ptxsim/instructions/bits.c \
    jit/ptxsim/instructions/compare.c jit/ptxsim/instructions/convert.c \
    jit/ptxsim/instructions/copy.c jit/ptxsim/instructions/float.c \
    jit/ptxsim/instructions/half.c jit/ptxsim/instructions/integer.c \
    jit/ptxsim/instructions/lanewise.h jit/ptxsim/instructions/layout.c \
    jit/ptxsim/instructions/layout.h jit/ptxsim/instructions/matrix.c \
    jit/ptxsim/instructions/memory.c jit/ptxsim/instructions/memory.h \
    jit/ptxsim/instructions/move.c jit/ptxsim/instructions/numbers.c \
    jit/ptxsim/instructions/numbers.h \
    jit/ptxsim/instructions/packed.c jit/ptxsim/instructions/packed.h jit/ptxsim/instructions/warp.c \
    jit/ptxsim/machine/allocations.c jit/ptxsim/machine/banks.c jit/ptxsim/machine/block.c \
    jit/ptxsim/machine/fault.c jit/ptxsim/machine/global.c jit/ptxsim/machine/global.h \
    jit/ptxsim/machine/grid.c jit/ptxsim/machine/grid.h jit/ptxsim/machine/machine.h \
    jit/ptxsim/machine/shared.c jit/ptxsim/machine/shared.h jit/ptxsim/machine/warp.c \
    jit/ptxsim/program.h jit/ptxsim/ptxsim.h jit/ptxsim/text/declarations.c \
    jit/ptxsim/text/decode.c jit/ptxsim/text/decode.h jit/ptxsim/text/flow.c \
    jit/ptxsim/text/lexer.c jit/ptxsim/text/operands.c jit/ptxsim/text/parser.c \
    jit/ptxsim/text/parser.h jit/ptxsim/text/rows.c jit/ptxsim/text/symbols.c \
    jit/ptxsim/text/tokens.c

# Its calls to itself must not reach a real driver in the same process.
LINK_PTXSIM = $(CC) $(CFLAGS) $(LDFLAGS) -shared -pthread -Wl,-soname,libcuda.so.1,-Bsymbolic \
    -Wl,-z,defs,--whole-archive libptxsim.a -Wl,--no-whole-archive -lm

ptxsim_libcuda_so_1_SOURCES =
ptxsim_libcuda_so_1_LINK = $(LINK_PTXSIM) -Wl,--version-script,$(srcdir)/jit/ptxsim/exports.map -o $@
ptxsim_libcuda_so_1_DEPENDENCIES = libptxsim.a jit/ptxsim/exports.map

EXTRA_DIST += jit/ptxsim/exports.map
