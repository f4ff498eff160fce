/* OpenSSL keeps a queue of errors for each thread. */
#include <openssl/err.h>
#include <openssl/x509.h>

#include "tests/components/compare.h"

TEST(ciphers_and_signatures_give_the_serial_bytes, .procs = 2, .also_movable = true, .env = SHORT_SLICE)
{
    expect_serial_bytes(openssl_job);
}

/* Queues an error that names the seed, then those of a call that really fails. */
static void queue_errors(unsigned seed)
{
    assert_int_equal(ERR_peek_error(), 0);
    ERR_raise(ERR_LIB_USER, (int)seed + 1);
    const unsigned char *junk = (const unsigned char *)"no certificate";
    assert_null(d2i_X509(NULL, &junk, sizeof "no certificate"));
}

static void print_errors(unsigned seed, FILE *out)
{
    assert_int_equal(ERR_get_error(), ERR_PACK(ERR_LIB_USER, 0, seed + 1));
    assert_int_equal(ERR_GET_LIB(ERR_peek_error()), ERR_LIB_ASN1);
    for (unsigned long error; (error = ERR_get_error());) (void)fprintf(out, "%lx\n", error);
}

static void keep_errors_while_computing(unsigned seed, FILE *out)
{
    uint64_t random = seed;
    queue_errors(seed);
    openssl_job(seed, out);
    for (int i = 0; i < 10; i++) hold_cpu_state(&random);
    print_errors(seed, out);
}

TEST(the_error_queue_survives_preemption, .env = SHORT_SLICE)
{
    expect_serial_bytes(keep_errors_while_computing);
}

static void keep_errors_while_waiting(unsigned seed, FILE *out)
{
    uint64_t random = seed;
    assert_int_equal(cede_lock_thread(), 0);
    queue_errors(seed);
    wait_somehow(&random);
    openssl_job(seed, out);
    print_errors(seed, out);
    assert_int_equal(cede_unlock_thread(), 0);
}

TEST(the_error_queue_survives_waits_on_a_locked_thread, .procs = 2, .env = SHORT_SLICE)
{
    expect_serial_bytes(keep_errors_while_waiting);
}
