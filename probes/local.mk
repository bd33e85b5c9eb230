## Probes, and the selection of a format. The Python package selects formats too.

libtools_a_SOURCES += \
    probes/cardinality.c probes/cardinality.h \
    probes/hint.c probes/hint.h \
    probes/probes.c probes/probes.h \
    probes/spectrum.c probes/spectrum.h \
    probes/synthetic.c probes/synthetic.h \
    probes/select/choice_json.c probes/select/choice_json.h

libpacking_a_SOURCES += \
    probes/select/advice.c probes/select/advice.h \
    probes/select/calibration.c probes/select/calibration.h \
    probes/select/choice.c probes/select/choice.h \
    probes/select/format_search.c probes/select/format_search.h \
    probes/select/auto_format.c probes/select/auto_format.h \
    probes/select/error_metric.c probes/select/error_metric.h \
    probes/select/format_candidates.c probes/select/format_candidates.h \
    probes/select/level_bound.c probes/select/level_bound.h \
    probes/select/size_allocation.c probes/select/size_allocation.h \
    probes/select/size_options.c probes/select/size_options.h \
    probes/select/size_plan.c probes/select/size_plan.h \
    probes/select/activation_choice.c probes/select/activation_choice.h
