## Lock files.

libtools_a_SOURCES += \
    tuner/lock/devices.c tuner/lock/devices.h tuner/lock/drift.c tuner/lock/drift.h \
    tuner/lock/file.c tuner/lock/file.h tuner/lock/lock.c tuner/lock/lock.h
