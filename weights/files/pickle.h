/* Python's pickles of protocols 2 to 5, read as data. Nothing is imported or called: where Python
 * would call a function, the result is a value that records the function's name and its arguments.
 *
 * Values may be shared, and may hold themselves, so whoever walks them must bound the walk. */
#ifndef WEIGHTS_FILES_PICKLE_H
#define WEIGHTS_FILES_PICKLE_H

#include "base/files.h"

typedef enum {
    PICKLE_OTHER,   /* None, a float, bytes, or an integer past 64 bits */
    PICKLE_INTEGER, /* or a boolean */
    PICKLE_TEXT,
    PICKLE_LIST, /* or a tuple or a set */
    PICKLE_DICT,
    PICKLE_GLOBAL,    /* a function, class or constant, by its dotted name */
    PICKLE_CALL,      /* of a global, whose name it has */
    PICKLE_PERSISTENT /* a reference to something outside the pickle */
} pickle_kind_t;

typedef struct pickle_value pickle_value_t;
struct pickle_value {
    pickle_kind_t kind;
    bool has_state; /* Python would go on to set its attributes, or call its __setstate__ */
    int64_t integer;
    const char *text; /* a text's is `length` bytes of the pickle; a name ends with a NUL */
    size_t length;
    const pickle_value_t *arguments; /* of a call, or a reference's identifier: a list */
    /* A list's items. In a dict, and in a call whose result is filled as one, keys and values. */
    size_t count;
    pickle_value_t **items;
};

typedef struct {
    const pickle_value_t *root;
    size_t count;
    pickle_value_t **values; /* all of them */
} pickle_t;

/* Fails unless the pickle may name this global. */
typedef status_t pickle_global_check_t(const char *name);

/* `bytes` must outlive the result. */
status_t pickle_parse(const mapped_file_t *bytes, pickle_global_check_t *check, pickle_t *out);
void pickle_free(pickle_t *pickle);

/* Item number `index` of a list. For anything else, or past the end, a value of PICKLE_OTHER. */
const pickle_value_t *pickle_item(const pickle_value_t *list, size_t index);

bool pickle_is_text(const pickle_value_t *value, const char *text);

#endif
