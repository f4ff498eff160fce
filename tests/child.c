#include "tests/child.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/runner.h"

enum { DEFAULT_SECONDS = 20, CANNOT_RUN = 127, MOST_WORDS = 64 };

static volatile sig_atomic_t running_group;

static long checked(long result, const char *call)
{
    if (result < 0) err(CANNOT_RUN, "%s", call);
    return result;
}

/* Not cede_now: the time limit must hold whatever state the library is in. */
static int64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static int64_t timeval_ns(struct timeval time)
{
    return time.tv_sec * INT64_C(1000000000) + time.tv_usec * 1000;
}

/* A file and not a pipe, so that the child never waits for a reader. */
static int new_capture(void)
{
    int fd = (int)checked(memfd_create("output", MFD_CLOEXEC), "memfd_create");
    checked(fcntl(fd, F_SETFL, O_APPEND), "fcntl");
    return fd;
}

static char *take_capture(int fd)
{
    size_t size = (size_t)checked(lseek(fd, 0, SEEK_END), "lseek");
    char *text = calloc(size + 1, 1);
    if (!text) err(CANNOT_RUN, "calloc");
    checked(pread(fd, text, size, 0), "pread");
    close(fd);
    return text;
}

static bool starts_assignment(const char *text)
{
    size_t name_length = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    return name_length > 0 && text[name_length] == '=';
}

static void add_to_environment(const char *assignments)
{
    while (assignments && *assignments) {
        const char *end = assignments;
        while (*end && !(*end == ' ' && starts_assignment(end + 1))) end++;
        if (!starts_assignment(assignments)) errx(CANNOT_RUN, "expected NAME=value, not \"%s\"", assignments);
        char *name = strndup(assignments, (size_t)(end - assignments));
        char *value = strchr(name, '=');
        *value++ = '\0';
        checked(setenv(name, value, 1), "setenv");
        free(name);
        assignments = *end ? end + 1 : end;
    }
}

static void set_up_child(struct child_options options, int out, int error)
{
    if (options.own_group) checked(setpgid(0, 0), "setpgid");
    checked(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl");
    checked(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), "setrlimit");
    int nothing = (int)checked(open("/dev/null", O_RDONLY), "/dev/null");
    checked(dup2(nothing, STDIN_FILENO), "dup2");
    checked(dup2(out, STDOUT_FILENO), "dup2");
    checked(dup2(error, STDERR_FILENO), "dup2");
    close(nothing);
    close(out);
    close(error);
    add_to_environment(options.env);
}

/* Leaves the child unreaped, so that its id cannot be given to another process before it is killed. */
static bool ends_by(pid_t pid, int64_t deadline)
{
    /* gVisor has no pidfd, and there poll only sleeps. */
    struct pollfd process = {.fd = (int)syscall(SYS_pidfd_open, pid, 0), .events = POLLIN};
    siginfo_t ended = {0};
    for (int64_t left; !ended.si_pid && (left = deadline - monotonic_ns()) > 0;) {
        poll(&process, 1, process.fd < 0 ? 5 : (int)(left / 1000000) + 1);
        checked(waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOHANG | WNOWAIT), "waitid");
    }
    if (process.fd >= 0) close(process.fd);
    return ended.si_pid;
}

void child_kill_group(void)
{
    if (running_group) kill(-running_group, SIGKILL);
}

static struct child await_child(pid_t pid, int64_t start, struct child_options options, int out, int error)
{
    if (options.own_group) running_group = pid;
    double seconds = options.seconds > 0 ? options.seconds : DEFAULT_SECONDS;
    struct child child = {.timed_out = !ends_by(pid, start + (int64_t)(seconds * 1e9))};
    kill(pid, SIGKILL);
    child_kill_group();
    running_group = 0;

    int status;
    struct rusage usage;
    checked(TEMP_FAILURE_RETRY(wait4(pid, &status, 0, &usage)), "wait4");
    child.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    child.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    child.elapsed_ns = monotonic_ns() - start;
    child.cpu_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
    child.out = take_capture(out);
    child.err = take_capture(error);
    char *epitaph = child.signal && test_emulator() ? strstr(child.err, "qemu: uncaught target signal") : NULL;
    if (epitaph) *epitaph = '\0'; /* the emulator's last line, and not the child's */
    return child;
}

struct child child_call(void (*fn)(void *), void *arg, struct child_options options)
{
    int out = new_capture(), error = new_capture();
    (void)fflush(NULL);
    int64_t start = monotonic_ns();
    pid_t pid = (pid_t)checked(fork(), "fork");
    if (pid == 0) {
        set_up_child(options, out, error);
        fn(arg);
        exit(0);
    }
    return await_child(pid, start, options, out, error);
}

/* What to execute for argv. It lasts until the next call. */
static char *const *child_command(const char *const *argv)
{
    static const char *words[MOST_WORDS];
    const char *build_folder = test_built("");
    size_t count = 0;
    if (test_emulator() && strncmp(argv[0], build_folder, strlen(build_folder)) == 0) {
        static char emulator[PATH_MAX];
        char *rest = emulator;
        (void)snprintf(emulator, sizeof emulator, "%s", test_emulator());
        while (count < MOST_WORDS && (words[count] = strtok_r(rest, " ", &rest))) count++;
    }
    while (count < MOST_WORDS && (words[count] = *argv++)) count++;
    if (count == MOST_WORDS) errx(CANNOT_RUN, "%s: too many arguments", words[0]);
    return (char *const *)words;
}

void child_become(const char *const *argv)
{
    char *const *command = child_command(argv);
    execvp(command[0], command);
    err(CANNOT_RUN, "%s", command[0]);
}

static void execute(void *argv)
{
    child_become(argv);
}

struct child child_exec(const char *const *argv, struct child_options options)
{
    return child_call(execute, (void *)argv, options);
}

pid_t child_start(const char *const *argv, int out, int error)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, error, STDERR_FILENO);
    char *const *command = child_command(argv);
    pid_t pid;
    if ((errno = posix_spawnp(&pid, command[0], &actions, NULL, command, environ))) err(CANNOT_RUN, "%s", command[0]);
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

struct child child_spawn(const char *const *argv)
{
    int out = new_capture(), error = new_capture();
    int64_t start = monotonic_ns();
    return await_child(child_start(argv, out, error), start, (struct child_options){0}, out, error);
}

void child_free(struct child *child)
{
    free(child->out);
    free(child->err);
}
