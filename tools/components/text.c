#include <stdlib.h>

#include "jobs.h"

void make_text(unsigned seed, unsigned char *text, size_t size)
{
    static const char *const words[] = {"task ", "thread ", "slice ", "signal ", "stack ", "queue ", "a ", "waits.\n"};
    const char *word = "";
    for (size_t i = 0; i < size; i++) {
        if (!*word) word = words[(size_t)rand_r(&seed) % (sizeof words / sizeof *words)];
        text[i] = (unsigned char)*word++;
    }
}
