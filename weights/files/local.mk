## Containers.

libpacking_a_SOURCES += weights/files/dtype.c weights/files/dtype.h

container_sources = \
    weights/files/configs.c weights/files/configs.h weights/files/gguf.c weights/files/gguf.h \
    weights/files/model_folder.c weights/files/model_folder.h weights/files/npy.c \
    weights/files/npy.h weights/files/npz.c weights/files/npz.h weights/files/onnx.c \
    weights/files/onnx.h weights/files/onnx_node.h weights/files/onnx_operators.c \
    weights/files/onnx_operators.h weights/files/onnx_products.c weights/files/onnx_tensor.c \
    weights/files/onnx_tensor.h weights/files/open.c weights/files/other_kinds.c \
    weights/files/other_kinds.h weights/files/pickle.c weights/files/pickle.h \
    weights/files/protobuf.c weights/files/protobuf.h weights/files/raw.c weights/files/raw.h \
    weights/files/safetensors.c weights/files/safetensors.h weights/files/scratch.c \
    weights/files/scratch.h weights/files/shards.c weights/files/shards.h \
    weights/files/tensor_file.c weights/files/tensor_file.h weights/files/tensor_rows.c \
    weights/files/tensor_rows.h weights/files/torch.c weights/files/torch.h \
    weights/files/torch_tensor.c weights/files/torch_tensor.h weights/files/weight_uses.h \
    weights/files/zip_archive.c weights/files/zip_archive.h
libtools_a_SOURCES += $(container_sources)

## The descriptors of ONNX's messages. Their users are named, so that any target can be made first.

nodist_libtools_a_SOURCES += weights/files/onnx.pb-c.c weights/files/onnx.pb-c.h
EXTRA_DIST += weights/files/onnx.proto

weights/files/onnx.pb-c.c: weights/files/onnx.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(srcdir) --c_out=. $(srcdir)/weights/files/onnx.proto
weights/files/onnx.pb-c.h: weights/files/onnx.pb-c.c ;

onnx_objects = weights/files/onnx.$(OBJEXT) weights/files/onnx_operators.$(OBJEXT) \
    weights/files/onnx_products.$(OBJEXT) weights/files/onnx_tensor.$(OBJEXT)
$(onnx_objects): weights/files/onnx.pb-c.h
