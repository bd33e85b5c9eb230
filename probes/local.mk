## Probes, and the choice of a format.

libtools_a_SOURCES += \
    probes/advice.c probes/advice.h probes/calibration.c probes/calibration.h \
    probes/cardinality.c probes/cardinality.h probes/choice.c probes/choice.h \
    probes/choice_json.c probes/choice_json.h probes/contest.c probes/contest.h \
    probes/free_choice.c probes/free_choice.h probes/hint.c probes/hint.h probes/judge.c \
    probes/judge.h probes/nominees.c probes/nominees.h probes/probes.c probes/probes.h \
    probes/rounding.c probes/rounding.h probes/spectrum.c probes/spectrum.h probes/synthetic.c \
    probes/synthetic.h
