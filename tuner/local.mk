## Verification, timing, the worker and the search.

libtools_a_SOURCES += \
    tuner/verify/expected_outputs.c tuner/verify/expected_outputs.h \
    tuner/verify/harness.c tuner/verify/harness.h \
    tuner/verify/pairwise.c tuner/verify/pairwise.h \
    tuner/verify/synthetic.c tuner/verify/synthetic.h \
    tuner/verify/shared_weights.c tuner/verify/shared_weights.h \
    tuner/verify/bundled.c tuner/verify/bundled.h \
    tuner/verify/verify.c tuner/verify/verify.h

libtools_a_SOURCES += \
    tuner/timing/roofline.c tuner/timing/roofline.h \
    tuner/timing/cuda_estimate.c tuner/timing/cuda_estimate.h \
    tuner/timing/cuda_profile.c tuner/timing/cuda_profile.h \
    tuner/timing/interleave.c \
    tuner/timing/samples.c tuner/timing/samples.h \
    tuner/timing/kernel_report.c tuner/timing/kernel_report.h \
    tuner/timing/model_pass.c tuner/timing/model_pass.h \
    tuner/timing/timing.c tuner/timing/timing.h

libtools_a_SOURCES += \
    tuner/worker/loaded_plan.c tuner/worker/loaded_plan.h \
    tuner/worker/protocol.h \
    tuner/worker/serve.c \
    tuner/worker/worker.c tuner/worker/worker.h

libtools_a_SOURCES += \
    tuner/search/propose.c tuner/search/propose.h \
    tuner/search/surrogate.c tuner/search/surrogate.h \
    tuner/search/selftests.c tuner/search/selftests.h \
    tuner/search/round.c tuner/search/round.h \
    tuner/search/plans.c tuner/search/plans.h \
    tuner/search/budget.c tuner/search/budget.h \
    tuner/search/record.c tuner/search/record.h \
    tuner/search/reference.c tuner/search/reference.h \
    tuner/search/search.c tuner/search/search.h \
    tuner/search/tuner.h \
    tuner/search/winners.c tuner/search/winners.h
