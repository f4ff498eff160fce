#include "tests/filters.h"

#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/support.h"

void refuse_system_call(int number, int argument, uint32_t value, int error)
{
    if (filter_system_call(number, argument, value, SECCOMP_RET_ERRNO | error, SECCOMP_FILTER_FLAG_TSYNC) == 0) return;
    assert_int_equal(errno, ENOSYS);
    test_skip("seccomp filters");
}

void forbid_system_call(int number)
{
    if (filter_system_call(number, ANY_ARGUMENTS, 0, SECCOMP_RET_KILL_PROCESS, SECCOMP_FILTER_FLAG_TSYNC) != 0)
        test_skip("seccomp filters");
}

static call_answer *answer;
static atomic_int listener;

static void *answer_calls(void *unused)
{
    while (!listener) sched_yield();
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue; /* the caller was interrupted */
        struct seccomp_notif_resp response = answer(&call.data);
        response.id = call.id;
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    }
    return unused;
}

void intercept_system_call(int number, call_answer *answer_with)
{
    answer = answer_with;
    pthread_t thread; /* made first, so that the filter does not bind it */
    assert_int_equal(pthread_create(&thread, NULL, answer_calls, NULL), 0);
    long fd = filter_system_call(number, ANY_ARGUMENTS, 0, SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    if (fd < 0) test_skip("seccomp's user notification");
    listener = (int)fd;
}

atomic_bool calls_are_held;

struct seccomp_notif_resp hold_call(const struct seccomp_data *call)
{
    (void)call;
    while (calls_are_held) usleep(1000);
    return GO_AHEAD;
}
