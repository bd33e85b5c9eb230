/* Follows a pickle's opcodes, which build values on a stack. */
#include "weights/files/pickle.h"

#include <stdio.h>
#include <string.h>

#include "weights/limits.h"

enum { MAX_GLOBAL_PART = 200 }; /* of a module's name, and of a name within it */

typedef struct {
    mapped_file_t rest;
    pickle_global_check_t *check;
    pickle_t *pickle;
    pickle_value_t stack, memo; /* lists; NULL is a mark on the stack */
} parser_t;

static void parser_free(parser_t *parser) {
    free((void *)parser->stack.items);
    free((void *)parser->memo.items);
}

void pickle_free(pickle_t *pickle) {
    for (size_t i = 0; i < pickle->count; i++) {
        pickle_value_t *value = pickle->values[i];
        if (value->kind == PICKLE_GLOBAL)
            free((void *)value->text);
        free((void *)value->items);
        free(value);
    }
    free((void *)pickle->values);
    *pickle = (pickle_t){0};
}

const pickle_value_t *pickle_item(const pickle_value_t *list, size_t index) {
    static const pickle_value_t absent;
    return list->kind == PICKLE_LIST && index < list->count ? list->items[index] : &absent;
}

bool pickle_is_text(const pickle_value_t *value, const char *text) {
    return value->kind == PICKLE_TEXT && value->length == strlen(text) &&
           memcmp(value->text, text, value->length) == 0;
}

static status_t malformed(void) {
    return FAIL(BAD_INPUT, "its pickle is truncated or corrupt; save or download the file again");
}

static status_t take(parser_t *parser, size_t size, const uint8_t **bytes) {
    if (size > parser->rest.size)
        return malformed();
    *bytes = parser->rest.bytes;
    parser->rest = (mapped_file_t){*bytes + size, parser->rest.size - size};
    return OK;
}

/* Up to 8 bytes, the lowest first. */
static status_t take_number(parser_t *parser, size_t size, uint64_t *number) {
    const uint8_t *bytes;
    TRY(take(parser, size, &bytes));
    *number = 0;
    while (size-- > 0)
        *number = *number << 8 | bytes[size];
    return OK;
}

static status_t take_text(parser_t *parser, size_t length, pickle_value_t *out) {
    const uint8_t *bytes;
    TRY(take(parser, length, &bytes));
    *out = (pickle_value_t){PICKLE_TEXT, .text = (const char *)bytes, .length = length};
    return OK;
}

static status_t take_line(parser_t *parser, pickle_value_t *out) {
    const uint8_t *end = memchr(parser->rest.bytes, '\n', parser->rest.size);
    TRY(end ? take_text(parser, (size_t)(end - parser->rest.bytes) + 1, out) : malformed());
    out->length--;
    return OK;
}

static status_t append(pickle_value_t *list, pickle_value_t *item) {
    TRY(GROW(list->items, list->count));
    list->items[list->count++] = item;
    return OK;
}

/* Leaves a copy of `value` in the pickle's keeping. */
static status_t create(parser_t *parser, pickle_value_t value, pickle_value_t **out) {
    pickle_t *pickle = parser->pickle;
    TRY(GROW(pickle->values, pickle->count));
    TRY(ALLOCATE(*out, 1));
    **out = value;
    pickle->values[pickle->count++] = *out;
    return OK;
}

static status_t push_new(parser_t *parser, pickle_value_t value) {
    pickle_value_t *created;
    TRY(create(parser, value, &created));
    return append(&parser->stack, created);
}

static status_t peek(const parser_t *parser, pickle_value_t **value) {
    *value = parser->stack.count ? parser->stack.items[parser->stack.count - 1] : NULL;
    return *value ? OK : malformed();
}

static status_t pop(parser_t *parser, pickle_value_t **value) {
    TRY(peek(parser, value));
    parser->stack.count--;
    return OK;
}

static status_t push_integer(parser_t *parser, size_t size, bool is_signed) {
    uint64_t bits;
    const uint8_t *unused;
    if (size > sizeof bits) {
        TRY(take(parser, size, &unused));
        return push_new(parser, (pickle_value_t){.kind = PICKLE_OTHER});
    }
    TRY(take_number(parser, size, &bits));
    const uint64_t sign = is_signed && size ? (uint64_t)1 << (8 * size - 1) : 0;
    return push_new(parser,
                    (pickle_value_t){PICKLE_INTEGER, .integer = (int64_t)((bits ^ sign) - sign)});
}

static status_t push_bytes(parser_t *parser, size_t length, pickle_kind_t kind) {
    pickle_value_t value;
    TRY(take_text(parser, length, &value));
    value.kind = kind;
    return push_new(parser, value);
}

static status_t push_global(parser_t *parser, const pickle_value_t *module,
                            const pickle_value_t *member) {
    if (module->kind != PICKLE_TEXT || member->kind != PICKLE_TEXT)
        return malformed();
    char name[2 * MAX_GLOBAL_PART + 2];
    snprintf(name, sizeof name, "%.*s.%.*s", (int)min_size(module->length, MAX_GLOBAL_PART),
             module->text, (int)min_size(member->length, MAX_GLOBAL_PART), member->text);
    TRY(parser->check(name));
    if (strlen(name) != module->length + 1 + member->length)
        return malformed();
    pickle_value_t *global;
    TRY(create(parser, (pickle_value_t){.kind = PICKLE_GLOBAL}, &global));
    global->text = strdup(name);
    return global->text ? append(&parser->stack, global) : FAIL(SYSTEM_ERROR, "out of memory");
}

static status_t push_global_from_lines(parser_t *parser) {
    pickle_value_t module, member;
    TRY(take_line(parser, &module));
    TRY(take_line(parser, &member));
    return push_global(parser, &module, &member);
}

static status_t push_global_from_stack(parser_t *parser) {
    pickle_value_t *module, *member;
    TRY(pop(parser, &member));
    TRY(pop(parser, &module));
    return push_global(parser, module, member);
}

static status_t push_call(parser_t *parser) {
    pickle_value_t *function, *arguments;
    TRY(pop(parser, &arguments));
    TRY(pop(parser, &function));
    if (function->kind != PICKLE_GLOBAL || arguments->kind != PICKLE_LIST)
        return malformed();
    return push_new(parser,
                    (pickle_value_t){PICKLE_CALL, .text = function->text, .arguments = arguments});
}

static status_t push_persistent(parser_t *parser) {
    pickle_value_t *identifier;
    TRY(pop(parser, &identifier));
    return push_new(parser, (pickle_value_t){PICKLE_PERSISTENT, .arguments = identifier});
}

static status_t note_state(parser_t *parser) {
    pickle_value_t *value;
    TRY(pop(parser, &value));
    TRY(peek(parser, &value));
    value->has_state = true;
    return OK;
}

/* The values on top of the stack that an opcode takes. */
typedef struct {
    size_t first; /* of them */
    size_t below; /* the height of the stack without them, and without their mark */
} operands_t;

enum { UP_TO_MARK = 4 }; /* in place of a count */

static status_t find_operands(const parser_t *parser, size_t count, operands_t *out) {
    const pickle_value_t *stack = &parser->stack;
    const bool has_mark = count == UP_TO_MARK;
    size_t first = stack->count;
    while (first > 0 && stack->items[first - 1] && (has_mark || stack->count - first < count))
        first--;
    if (has_mark ? first == 0 : stack->count - first < count)
        return malformed();
    *out = (operands_t){first, first - has_mark};
    return OK;
}

static status_t move_operands(parser_t *parser, operands_t operands, pickle_value_t *container) {
    for (size_t i = operands.first; i < parser->stack.count; i++)
        TRY(append(container, parser->stack.items[i]));
    parser->stack.count = operands.below;
    return OK;
}

static status_t push_list(parser_t *parser, size_t count) {
    operands_t operands;
    pickle_value_t *list;
    TRY(find_operands(parser, count, &operands));
    TRY(create(parser, (pickle_value_t){.kind = PICKLE_LIST}, &list));
    TRY(move_operands(parser, operands, list));
    return append(&parser->stack, list);
}

/* Adds to the list or the dict that lies below the operands. */
static status_t fill(parser_t *parser, pickle_kind_t kind, size_t count) {
    operands_t operands;
    TRY(find_operands(parser, count, &operands));
    pickle_value_t *container = operands.below ? parser->stack.items[operands.below - 1] : NULL;
    if (!container || (container->kind == PICKLE_CALL ? PICKLE_DICT : container->kind) != kind ||
        (kind == PICKLE_DICT && (parser->stack.count - operands.first) % 2))
        return malformed();
    return move_operands(parser, operands, container);
}

static status_t drop(parser_t *parser, size_t count) {
    operands_t operands;
    TRY(find_operands(parser, count, &operands));
    parser->stack.count = operands.below;
    return OK;
}

/* Python numbers what it remembers in order, from 0. */
static status_t remember(parser_t *parser, size_t number) {
    pickle_value_t *value;
    TRY(peek(parser, &value));
    return number == parser->memo.count ? append(&parser->memo, value) : malformed();
}

static status_t recall(parser_t *parser, size_t number) {
    return number < parser->memo.count ? append(&parser->stack, parser->memo.items[number])
                                       : malformed();
}

/* The opcodes, as Python's pickle module names them. */
enum {
    MARK = '(',
    STOP = '.',
    POP = '0',
    POP_MARK = '1',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    EMPTY_TUPLE = ')',
    EMPTY_DICT = '}',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    PROTO = 0x80,
    NEWOBJ = 0x81,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    LONG4 = 0x8b,
    SHORT_BINUNICODE = 0x8c,
    EMPTY_SET = 0x8f,
    ADDITEMS = 0x90,
    FROZENSET = 0x91,
    STACK_GLOBAL = 0x93,
    MEMOIZE = 0x94,
    FRAME = 0x95,
    BYTEARRAY8 = 0x96
};

/* The bytes of the length or other number that follows an opcode. */
static const uint8_t argument_bytes[256] = {
    [BINBYTES] = 4,    [SHORT_BINBYTES] = 1,   [BINFLOAT] = 8,    [BINUNICODE] = 4, [BINGET] = 1,
    [LONG_BINGET] = 4, [BINPUT] = 1,           [LONG_BINPUT] = 4, [PROTO] = 1,      [LONG1] = 1,
    [LONG4] = 4,       [SHORT_BINUNICODE] = 1, [FRAME] = 8,       [BYTEARRAY8] = 8};

static status_t follow(parser_t *parser, size_t opcode, size_t argument) {
    switch (opcode) {
    case PROTO:
    case FRAME:
        return OK;
    case MARK:
        return append(&parser->stack, NULL);
    case POP:
    case POP_MARK:
        return drop(parser, opcode == POP ? 1 : UP_TO_MARK);
    case NONE:
    case BINFLOAT:
        return push_new(parser, (pickle_value_t){.kind = PICKLE_OTHER});
    case NEWTRUE:
    case NEWFALSE:
        return push_new(parser, (pickle_value_t){PICKLE_INTEGER, .integer = opcode == NEWTRUE});
    case BININT1:
    case BININT2:
        return push_integer(parser, opcode == BININT1 ? 1 : 2, false);
    case BININT:
    case LONG1:
    case LONG4:
        return push_integer(parser, opcode == BININT ? 4 : argument, true);
    case BINUNICODE:
    case SHORT_BINUNICODE:
        return push_bytes(parser, argument, PICKLE_TEXT);
    case BINBYTES:
    case SHORT_BINBYTES:
    case BYTEARRAY8:
        return push_bytes(parser, argument, PICKLE_OTHER);
    case EMPTY_LIST:
    case EMPTY_TUPLE:
    case EMPTY_SET:
        return push_list(parser, 0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        return push_list(parser, opcode - TUPLE1 + 1);
    case TUPLE:
    case FROZENSET:
        return push_list(parser, UP_TO_MARK);
    case EMPTY_DICT:
        return push_new(parser, (pickle_value_t){.kind = PICKLE_DICT});
    case APPEND:
    case APPENDS:
    case ADDITEMS:
        return fill(parser, PICKLE_LIST, opcode == APPEND ? 1 : UP_TO_MARK);
    case SETITEM:
    case SETITEMS:
        return fill(parser, PICKLE_DICT, opcode == SETITEM ? 2 : UP_TO_MARK);
    case BINPUT:
    case LONG_BINPUT:
    case MEMOIZE:
        return remember(parser, opcode == MEMOIZE ? parser->memo.count : argument);
    case BINGET:
    case LONG_BINGET:
        return recall(parser, argument);
    case GLOBAL:
        return push_global_from_lines(parser);
    case STACK_GLOBAL:
        return push_global_from_stack(parser);
    case REDUCE:
    case NEWOBJ:
        return push_call(parser);
    case BINPERSID:
        return push_persistent(parser);
    case BUILD:
        return note_state(parser);
    default:
        return FAIL(BAD_INPUT,
                    "its pickle has the opcode 0x%02zx, which tensors in plain containers do not "
                    "need; save them again with torch.save's default protocol",
                    opcode);
    }
}

/* Each opcode makes at most one value and one reference, so their number bounds the memory. */
status_t pickle_parse(const mapped_file_t *bytes, pickle_global_check_t *check, pickle_t *out) {
    *out = (pickle_t){0};
    SCOPED(parser_free) parser_t parser = {*bytes, check, .pickle = out};
    for (size_t count = 0; count < MAX_PICKLE_OPCODES; count++) {
        uint64_t opcode, argument;
        TRY(take_number(&parser, 1, &opcode));
        if (opcode == STOP) {
            pickle_value_t *root;
            TRY(pop(&parser, &root));
            out->root = root;
            return OK;
        }
        TRY(take_number(&parser, argument_bytes[opcode], &argument));
        TRY(follow(&parser, opcode, argument));
    }
    return FAIL(BAD_INPUT, "its pickle is past the limit of %d opcodes; save it in several shards",
                MAX_PICKLE_OPCODES);
}
