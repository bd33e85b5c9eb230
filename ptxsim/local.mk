## The PTX simulator and its libcuda.so.1. libtool would hide the library in .libs and install a
## libcuda.so for linkers to find, so it is linked as a program is.

if WITH_CUDA
noinst_LIBRARIES += libptxsim.a
ptxsimdir = $(pkglibdir)/ptxsim
ptxsim_PROGRAMS = ptxsim/libcuda.so.1
endif

libtools_a_SOURCES += ptxsim/ptxsim.h

libptxsim_a_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) $(CUDA_CFLAGS)
libptxsim_a_CFLAGS = $(LIBRARY_CFLAGS) -fPIC -fno-semantic-interposition -fno-trapping-math
libptxsim_a_SOURCES = \
    ptxsim/driver/calls.c ptxsim/driver/contexts.c ptxsim/driver/devices.c \
    ptxsim/driver/driver.h ptxsim/driver/graphs.c ptxsim/driver/launch.c \
    ptxsim/driver/memory.c ptxsim/driver/modules.c ptxsim/driver/objects.c \
    ptxsim/driver/streams.c ptxsim/failure.h ptxsim/instructions/bits.c \
    ptxsim/instructions/compare.c ptxsim/instructions/convert.c \
    ptxsim/instructions/copy.c ptxsim/instructions/float.c \
    ptxsim/instructions/half.c ptxsim/instructions/integer.c \
    ptxsim/instructions/lanewise.h ptxsim/instructions/layout.c \
    ptxsim/instructions/layout.h ptxsim/instructions/matrix.c \
    ptxsim/instructions/memory.c ptxsim/instructions/memory.h \
    ptxsim/instructions/move.c ptxsim/instructions/numbers.c \
    ptxsim/instructions/numbers.h \
    ptxsim/instructions/packed.c ptxsim/instructions/packed.h ptxsim/instructions/warp.c \
    ptxsim/execute/allocations.c ptxsim/execute/banks.c ptxsim/execute/block.c \
    ptxsim/execute/fault.c ptxsim/execute/global.c ptxsim/execute/global.h \
    ptxsim/execute/grid.c ptxsim/execute/grid.h ptxsim/execute/state.h \
    ptxsim/execute/shared.c ptxsim/execute/shared.h ptxsim/execute/warp.c \
    ptxsim/program.h ptxsim/ptxsim.h ptxsim/parse/declarations.c \
    ptxsim/parse/decode.c ptxsim/parse/decode.h ptxsim/parse/flow.c \
    ptxsim/parse/lexer.c ptxsim/parse/operands.c ptxsim/parse/parser.c \
    ptxsim/parse/parser.h ptxsim/parse/registers.c ptxsim/parse/symbols.c \
    ptxsim/parse/tokens.c ptxsim/tensor_map.h ptxsim/driver/tensor_maps.c \
    ptxsim/execute/barriers.c ptxsim/execute/in_flight.c ptxsim/execute/in_flight.h \
    ptxsim/execute/mbarrier.c ptxsim/execute/mbarrier.h ptxsim/execute/order.h \
    ptxsim/execute/releases.c ptxsim/execute/releases.h ptxsim/instructions/atomic.c \
    ptxsim/instructions/bulk.c ptxsim/instructions/tensor_core.c \
    ptxsim/instructions/tensor_core.h ptxsim/instructions/wgmma.c

# Its calls to itself must not reach a real driver in the same process.
LINK_PTXSIM = $(CC) $(CFLAGS) $(LDFLAGS) -shared -pthread -Wl,-soname,libcuda.so.1,-Bsymbolic \
    -Wl,-z,defs,--whole-archive libptxsim.a -Wl,--no-whole-archive -lm

ptxsim_libcuda_so_1_SOURCES =
ptxsim_libcuda_so_1_LINK = $(LINK_PTXSIM) -Wl,--version-script,$(srcdir)/ptxsim/exports.map -o $@
ptxsim_libcuda_so_1_DEPENDENCIES = libptxsim.a ptxsim/exports.map

EXTRA_DIST += ptxsim/exports.map
