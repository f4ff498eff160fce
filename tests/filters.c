#include "tests/filters.h"

#include <linux/filter.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/support.h"

/* Returns what seccomp does. */
static long filter_system_call(int number, int argument, uint32_t value, uint32_t action, unsigned flags)
{
    bool always = argument == ANY_ARGUMENTS;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 offsetof(struct seccomp_data, args) + (always ? 0 : argument) * sizeof(uint64_t)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, !always),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(rules), rules};
    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
}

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
