## Probes, and the selection of a format.

libtools_a_SOURCES += \
    probes/cardinality.c probes/cardinality.h \
    probes/hint.c probes/hint.h \
    probes/probes.c probes/probes.h \
    probes/spectrum.c probes/spectrum.h \
    probes/synthetic.c probes/synthetic.h

libtools_a_SOURCES += \
    probes/select/advice.c probes/select/advice.h \
    probes/select/calibration.c probes/select/calibration.h \
    probes/select/choice.c probes/select/choice.h \
    probes/select/choice_json.c probes/select/choice_json.h \
    probes/select/contest.c probes/select/contest.h \
    probes/select/free_choice.c probes/select/free_choice.h \
    probes/select/judge.c probes/select/judge.h \
    probes/select/nominees.c probes/select/nominees.h \
    probes/select/rounding.c probes/select/rounding.h
