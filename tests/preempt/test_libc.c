/* The C library works in tasks that are preempted inside it and around it. */
#include <execinfo.h>
#include <inttypes.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/plain_errno.h"
#include "tests/storm.h"

static int random_errno(uint64_t *random)
{
    return 1 + (int)random_below(random, 1000000);
}

static void keep_errno(uint64_t *random, storm_round *meanwhile)
{
    int value = random_errno(random);
    errno = value;
    /* Its result replaces errno's address, which clang would push as padding: no point below that would be safe. */
    random_next(random);
    meanwhile(random);
    assert_int_equal(errno, value);
}

static void keep_errno_while_computing(uint64_t *random)
{
    keep_errno(random, hold_cpu_state);
}

TEST(errno_survives_preemption, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(keep_errno_while_computing, often_switched);
}

static void keep_errno_while_waiting(uint64_t *random)
{
    keep_errno(random, wait_somehow);
}

TEST(errno_travels_across_waits, .env = SHORT_SLICE)
{
    storm_until(keep_errno_while_waiting, often_moved);
}

static void keep_plain_errno(uint64_t *random)
{
    int value = random_errno(random);
    assert_int_equal(plain_errno_after(value, hold_cpu_state, random), value);
}

TEST(errno_survives_in_a_file_without_the_header, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(keep_plain_errno, often_preempted);
}

/* Small blocks come from the thread's cache and large ones from under an arena's lock. */
static void allocate_and_free(uint64_t *random)
{
    struct {
        unsigned char *bytes, fill;
        size_t size;
    } blocks[32];
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i].size = 1 + random_below(random, i % 4 ? 200 : 5000);
        blocks[i].fill = (unsigned char)random_next(random);
        blocks[i].bytes = malloc(blocks[i].size);
        assert_non_null(blocks[i].bytes);
        memset(blocks[i].bytes, blocks[i].fill, blocks[i].size);
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        assert_int_equal(blocks[i].bytes[0], blocks[i].fill);
        assert_int_equal(memcmp(blocks[i].bytes, blocks[i].bytes + 1, blocks[i].size - 1), 0);
        free(blocks[i].bytes);
    }
}

TEST(malloc_survives_preemption, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(allocate_and_free, often_preempted);
}

static FILE *shared_file;
static atomic_long lines_written;

/* The number and its complement, so that a torn line shows. */
static void print_line(uint64_t *random)
{
    uint64_t number = random_next(random);
    assert_true(fprintf(shared_file, "%" PRIx64 " %" PRIx64 "\n", number, ~number) > 0);
    lines_written++;
    for (uint64_t left = random_below(random, 200); left; left--) random_next(random);
}

TEST(stdio_survives_preemption, .also_movable = true, .env = SHORT_SLICE)
{
    shared_file = tmpfile();
    assert_non_null(shared_file);
    storm_until(print_line, often_preempted);

    rewind(shared_file);
    long lines_read = 0;
    for (char line[64], *rest; fgets(line, sizeof line, shared_file); lines_read++) {
        uint64_t number = strtoull(line, &rest, 16);
        assert_int_equal(strtoull(rest, &rest, 16), ~number);
        assert_string_equal(rest, "\n");
    }
    assert_int_equal(lines_read, lines_written);
}

static int compare_numbers(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void sort_numbers(uint64_t *random)
{
    uint64_t numbers[1000], sum = 0;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) sum += numbers[i] = random_next(random);
    qsort(numbers, COUNT_OF(numbers), sizeof *numbers, compare_numbers);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        assert_true(i == 0 || numbers[i - 1] <= numbers[i]);
        sum -= numbers[i];
    }
    assert_int_equal(sum, 0);
}

TEST(qsort_survives_preemption, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(sort_numbers, often_preempted);
}

static __attribute__((noinline)) void jump_from_below(jmp_buf target, uint64_t *random, int depth)
{
    hold_cpu_state(random);
    if (depth > 0) jump_from_below(target, random, depth - 1);
    if (depth == 0) longjmp(target, 7);
}

static void jump_back(uint64_t *random)
{
    jmp_buf target = {0};
    volatile uint64_t mark = *random, copy = mark;
    switch (setjmp(target)) {
    case 0:
        jump_from_below(target, random, 3);
        fail_msg("%s", "longjmp returned");
        break;
    case 7:
        assert_int_equal(mark, copy);
        break;
    default:
        fail_msg("%s", "setjmp gave another value than longjmp's");
    }
}

TEST(longjmp_survives_preemption, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(jump_back, often_switched);
}

static int hold_in_first_module(struct dl_phdr_info *module, size_t size, void *random)
{
    (void)module, (void)size;
    hold_cpu_state(random);
    return 1;
}

/* The check for a safe point unwinds, and so wants the loader's lock, which these tasks are stopped holding. */
static void use_loader(uint64_t *random)
{
    void *frames[16];
    assert_int_equal(dl_iterate_phdr(hold_in_first_module, random), 1);
    assert_in_range(backtrace(frames, COUNT_OF(frames)), 2, COUNT_OF(frames) - 1);
    hold_cpu_state(random);
}

TEST(the_loader_and_the_unwinder_survive_preemption, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(use_loader, often_preempted);
}
