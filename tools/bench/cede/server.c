#include "server.h"

#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tools/bench/side.h"

/* ---- Other programs ---- */

void program_start(struct program *program, const char *const *argv)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) err(1, "pipe2");
    *program = (struct program){.output = ends[0]};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    must(-posix_spawnp(&program->pid, argv[0], &actions, NULL, (char *const *)argv, environ), argv[0]);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
}

void program_finish(struct program *program)
{
    memset(program->text, 0, sizeof program->text);
    MUST((int)cede_read_full(program->output, program->text, sizeof program->text - 1, CEDE_FOREVER));
    MUST(cede_close(program->output));
    int status;
    if (waitpid(program->pid, &status, 0) < 0 || status != 0) errx(1, "a program failed\n%s", program->text);
}

void program_find(char path[PATH_MAX], const char *relative)
{
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self)) err(1, "/proc/self/exe");
    snprintf(path, PATH_MAX, "%s/%s", dirname(self), relative);
}

/* ---- The server ---- */

static http_handler *handle;
static atomic_long served;

static void serve(void *connection)
{
    int fd = (int)(intptr_t)connection;
    char buffer[4096];
    for (size_t held = 0; held < sizeof buffer;) {
        ssize_t n = cede_read(fd, buffer + held, sizeof buffer - held, CEDE_FOREVER);
        if (n <= 0) break;
        char *rest = buffer;
        char *end = buffer + held + n;
        for (char *blank; (blank = memmem(rest, (size_t)(end - rest), "\r\n\r\n", 4)); rest = blank + 4) {
            const char *response = handle(rest);
            if (side_write(fd, response, strlen(response))) served++;
        }
        held = (size_t)(end - rest);
        memmove(buffer, rest, held);
    }
    cede_close(fd);
}

static void accept_all(void *listener)
{
    for (;;) MUST(cede_go(serve, (void *)(intptr_t)side_accept((int)(intptr_t)listener)));
}

void server_start(http_handler *handler, char address[CEDE_ADDRESS_MAX])
{
    handle = handler;
    int listener = cede_listen("tcp4", "127.0.0.1:0");
    must(listener, "cede_listen");
    MUST(cede_local_address(listener, address));
    MUST(cede_go(accept_all, (void *)(intptr_t)listener));
}

long server_count(void)
{
    return served;
}

void server_report_load(const char *address, bool on_next_cpu)
{
    char path[PATH_MAX];
    char rate[24];
    program_find(path, "load");
    snprintf(rate, sizeof rate, "%ld", argument(0, 0));
    const char *port = strrchr(address, ':') + 1;
    struct program load;
    clock_t cpu_before = clock();
    program_start(&load, on_next_cpu ? (const char *[]){"taskset", "-c", "1", path, port, rate, "spin", NULL}
                                     : (const char *[]){path, port, rate, NULL});
    program_finish(&load);
    report("%s cpu_us=%.2f", load.text, (double)(clock() - cpu_before) * 1e6 / CLOCKS_PER_SEC / (double)served);
}
