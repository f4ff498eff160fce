#include "tests/checkers/throw.h"

#include <cede.h>

static __attribute__((noinline)) void throw_from(int depth, volatile int *outer)
{
    volatile int numbers[10] = {*outer};
    cede_yield();
    if (depth > 0) throw_from(depth - 1, numbers);
    if (depth == 0) throw int{numbers[0]};
}

bool throw_and_catch(void)
{
    int number = 7;
    try {
        throw_from(8, &number);
    } catch (int thrown) {
        cede_yield();
        return thrown == number;
    }
    return false;
}
