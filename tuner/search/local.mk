## The search.

libtools_a_SOURCES += \
    tuner/search/entrants.c tuner/search/entrants.h tuner/search/forecast.c \
    tuner/search/forecast.h tuner/search/gates.c tuner/search/gates.h tuner/search/heat.c \
    tuner/search/heat.h tuner/search/plans.c tuner/search/plans.h tuner/search/programme.c \
    tuner/search/programme.h tuner/search/record.c tuner/search/record.h \
    tuner/search/reference.c tuner/search/reference.h tuner/search/search.c \
    tuner/search/search.h tuner/search/tuning.h \
    tuner/search/winners.c tuner/search/winners.h
