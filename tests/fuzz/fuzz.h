/* What the harnesses share. Each is a libFuzzer program, built by tests/fuzz/run. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                                             \
    ((condition) ? (void)0 : ((void)fprintf(stderr, "%s:%d: broken: %s\n", __FILE__, __LINE__, #condition), abort()))

/* An input is a list of fields, with a '|' after each. */
struct input {
    const char *next, *end;
};

static inline struct input input_of(const uint8_t *data, size_t size)
{
    return (struct input){(const char *)data, (const char *)data + size};
}

/* Takes the next field, which is empty when there are no more. It may hold zero bytes. */
static inline struct input take_field(struct input *input)
{
    const char *bar = memchr(input->next, '|', (size_t)(input->end - input->next));
    struct input field = {input->next, bar ? bar : input->end};
    input->next = bar ? bar + 1 : input->end;
    return field;
}

/* The next field as a string to free, with no room to spare, so that the sanitizer sees a read past its end. */
static inline char *take_string(struct input *input)
{
    struct input field = take_field(input);
    return strndup(field.next, (size_t)(field.end - field.next));
}
