## Containers.

libpacking_a_SOURCES += weights/files/dtype.c weights/files/dtype.h

libtools_a_SOURCES += \
    weights/files/configs.c weights/files/configs.h weights/files/gguf.c weights/files/gguf.h \
    weights/files/model_folder.c weights/files/model_folder.h weights/files/npy.c \
    weights/files/npy.h weights/files/npz.c weights/files/npz.h weights/files/open.c \
    weights/files/raw.c weights/files/raw.h weights/files/safetensors.c \
    weights/files/safetensors.h weights/files/tensor_file.c weights/files/tensor_file.h \
    weights/files/tensor_rows.c weights/files/tensor_rows.h
