/* Reads the CEDE_* variables. Nothing here depends on the program's locale, so the C library's number and
 * letter-case functions are not used. */
#include "core/base/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cede.h"
#include "core/base/report.h"

#define BILLION INT64_C(1000000000)
#define KIB (INT64_C(1) << 10)
#define MIB (INT64_C(1) << 20)
#define GIB (INT64_C(1) << 30)
#define MINUTE (60 * CEDE_SEC)
#define HOUR (60 * MINUTE)

#define QUOTE(text) #text
#define AS_TEXT(macro) QUOTE(macro)

/* A message shows no more of a value than this, so that the rest of its line is never cut off. */
enum { SHOWN_MAX = 80 };

struct settings settings = {
    .slice = 10 * CEDE_MS,
    .stack_size = 512 * KIB,
    .run_stack_size = 8 * MIB,
    .max_threads = 10000,
    .async_preempt = true,
    .container_procs = true,
    .update_procs = true,
};

/* ---- Pieces of text ---- */

struct text {
    const char *start, *end;
};

static bool is_empty(struct text text)
{
    return text.start == text.end;
}

static int shown_length(struct text text)
{
    return text.end - text.start < SHOWN_MAX ? (int)(text.end - text.start) : SHOWN_MAX;
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static struct text trimmed(struct text text)
{
    while (!is_empty(text) && is_space(*text.start)) text.start++;
    while (!is_empty(text) && is_space(text.end[-1])) text.end--;
    return text;
}

/* Compares in any letter case; `word` is in lower case. */
static bool spells(struct text text, const char *word)
{
    for (const char *c = text.start; c < text.end; c++, word++)
        if ((*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c) != *word) return false;
    return !*word;
}

static bool take_char(struct text *text, char wanted)
{
    if (is_empty(*text) || *text->start != wanted) return false;
    text->start++;
    return true;
}

/* Returns -1 if the text does not start with a digit. */
static int take_digit(struct text *text)
{
    return !is_empty(*text) && *text->start >= '0' && *text->start <= '9' ? *text->start++ - '0' : -1;
}

/* Takes everything up to the separator, or to the end. */
static struct text take_item(struct text *text, char separator)
{
    struct text item = {text->start, text->start};
    while (!is_empty(*text) && !take_char(text, separator)) item.end = ++text->start;
    return trimmed(item);
}

static struct text read_variable(const char *name)
{
    const char *value = secure_getenv(name);
    if (!value) value = "";
    return trimmed((struct text){value, value + strlen(value)});
}

/* ---- Numbers with units ---- */

struct unit {
    const char *name;
    int64_t worth;
};

/* Keyboards give the micro sign or the Greek letter, so both are here, in UTF-8. */
static const struct unit time_units[] = {
    {"ns", 1},
    {"us", CEDE_US},
    {"\xc2\xb5s", CEDE_US},
    {"\xce\xbcs", CEDE_US},
    {"usec", CEDE_US},
    {"ms", CEDE_MS},
    {"msec", CEDE_MS},
    {"s", CEDE_SEC},
    {"sec", CEDE_SEC},
    {"min", MINUTE},
    {"h", HOUR},
    {0},
};

static const struct unit size_units[] = {
    {"", 1},     {"b", 1},     {"k", KIB}, {"kb", KIB}, {"kib", KIB}, {"m", MIB},
    {"mb", MIB}, {"mib", MIB}, {"g", GIB}, {"gb", GIB}, {"gib", GIB}, {0},
};

struct quantity {
    const char *variable;
    const struct unit *units; /* null for a plain count */
    int64_t least, most;
    const char *accepted;
};

static const struct quantity procs = {"CEDE_MAXPROCS", NULL, 1, CEDE_MAX_PROCS,
                                      "a whole number from 1 to " AS_TEXT(CEDE_MAX_PROCS)};
static const struct quantity slice = {"CEDE_SLICE", time_units, 50 * CEDE_US, HOUR,
                                      "a time from 50us to 1h in ns, us, ms, s, min or h, such as 10ms"};
static const struct quantity stack = {"CEDE_STACK", size_units, 1, STACK_SIZE_MAX,
                                      "a size above 0 and up to 1G in bytes, K, M or G, such as 256K"};
static const struct quantity threads = {"CEDE_MAXTHREADS", NULL, 1, 1000000, "a whole number from 1 to 1000000"};

/* Takes digits with an optional point among them; false if there is no digit. Counts in billionths, since floating
 * point would raise the caller's exception flags. A whole part past every range stops growing instead of wrapping. */
static bool take_decimal(struct text *text, bool allow_point, __int128 *billionths)
{
    bool found = false;
    int64_t whole = 0;
    for (int digit; (digit = take_digit(text)) >= 0; found = true)
        if (whole < BILLION * 1000000) whole = whole * 10 + digit;
    *billionths = (__int128)whole * BILLION;
    if (!allow_point || !take_char(text, '.')) return found;
    int64_t place = BILLION;
    for (int digit; (digit = take_digit(text)) >= 0; found = true) *billionths += digit * (place /= 10);
    return found;
}

/* Returns what is wrong with the text, or null once *value is set. */
static const char *parse_quantity(const struct quantity *quantity, struct text text, int64_t *value)
{
    if (take_char(&text, '-')) return "is negative";
    take_char(&text, '+');
    __int128 number;
    if (!take_decimal(&text, quantity->units, &number)) return "is not a number";

    text = trimmed(text);
    if (quantity->units) {
        const struct unit *unit = quantity->units;
        while (unit->name && !spells(text, unit->name)) unit++;
        if (!unit->name) return is_empty(text) ? "has no unit" : "has an unknown unit";
        number *= unit->worth;
    } else if (!is_empty(text)) {
        return "is not a whole number";
    }

    number /= BILLION;
    if (number > quantity->most) return "is too large";
    if (number < quantity->least) return "is too small";
    *value = (int64_t)number;
    return NULL;
}

/* Returns whether the user gave a good value. */
static bool read_quantity(const struct quantity *quantity, int64_t *value)
{
    struct text text = read_variable(quantity->variable);
    if (is_empty(text)) return false;
    const char *fault = parse_quantity(quantity, text, value);
    if (fault)
        report("%s: \"%.*s\" %s; expected %s; using the default", quantity->variable, shown_length(text), text.start,
               fault, quantity->accepted);
    return !fault;
}

/* ---- CEDE_DEBUG ---- */

static const struct debug_switch {
    const char *key;
    bool *setting;
    bool when_one;
} debug_switches[] = {
    {"asyncpreemptoff", &settings.async_preempt, false},      {"containermaxprocs", &settings.container_procs, true},
    {"updatemaxprocs", &settings.update_procs, true},         {"scheddetail", &settings.sched_detail, true},
    {"checkthreadstate", &settings.check_thread_state, true}, {0},
};

/* A bare number is in milliseconds, as in Go. */
static void apply_debug_time(struct text item, struct text value, bool has_equals_sign, int64_t *setting)
{
    static const struct unit milliseconds[] = {{"", CEDE_MS}, {0}};
    static const struct quantity bare = {NULL, milliseconds, 0, HOUR, NULL},
                                 with_unit = {NULL, time_units, 0, HOUR, NULL};
    if (is_empty(value) && has_equals_sign) return;
    if (parse_quantity(&bare, value, setting) && parse_quantity(&with_unit, value, setting))
        report(
            "CEDE_DEBUG: \"%.*s\" is not understood; expected a time up to 1h, such as 200 (milliseconds) or 2s, and a "
            "comma before the next key; using the default",
            shown_length(item), item.start);
    if (*setting && *setting < CEDE_MS) *setting = CEDE_MS;
}

static void apply_debug_item(struct text item)
{
    struct text value = item, key = take_item(&value, '=');
    bool has_equals_sign = key.end != item.end;
    value = trimmed(value);

    const struct debug_switch *known = debug_switches;
    while (known->key && !spells(key, known->key)) known++;
    if (spells(key, "schedtrace"))
        apply_debug_time(item, value, has_equals_sign, &settings.sched_trace);
    else if (spells(key, "hogreport"))
        apply_debug_time(item, value, has_equals_sign, &settings.hog_report);
    else if (!known->key)
        report("CEDE_DEBUG: \"%.*s\" has an unknown key; expected asyncpreemptoff, schedtrace, scheddetail, hogreport, "
               "checkthreadstate, containermaxprocs or updatemaxprocs, with commas between them; ignoring it",
               shown_length(item), item.start);
    else if (spells(value, "0") || spells(value, "1"))
        *known->setting = spells(value, "1") == known->when_one;
    else if (!is_empty(value) || !has_equals_sign)
        report("CEDE_DEBUG: \"%.*s\" is not understood; expected %s=0 or %s=1, and a comma before the next key; "
               "using the default",
               shown_length(item), item.start, known->key, known->key);
}

static void read_path(const char *variable, char *setting, size_t size, const char *activity)
{
    struct text path = read_variable(variable);
    size_t length = (size_t)(path.end - path.start);
    if (length >= size)
        report("%s: \"%.*s\" is too long for a path; not %s", variable, shown_length(path), path.start, activity);
    else
        memcpy(setting, path.start, length);
}

void settings_load(void)
{
    int saved_errno = errno;
    int64_t value;
    if (read_quantity(&procs, &value)) settings.procs = (int)value;
    if (read_quantity(&slice, &value)) settings.slice = value;
    if (read_quantity(&stack, &value)) settings.stack_size = settings.run_stack_size = (size_t)value;
    if (read_quantity(&threads, &value)) settings.max_threads = (int)value;
    for (struct text list = read_variable("CEDE_DEBUG"); !is_empty(list);) {
        struct text item = take_item(&list, ',');
        if (!is_empty(item)) apply_debug_item(item);
    }
    read_path("CEDE_TRACE", settings.trace_path, sizeof settings.trace_path, "tracing");
    read_path("CEDE_PROFILE", settings.profile_path, sizeof settings.profile_path, "profiling");
    errno = saved_errno;
}
