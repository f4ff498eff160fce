/* What the workloads that serve HTTP share: the server's loop, and the other programs that they start. */
#ifndef CEDE_BENCH_SERVER_H
#define CEDE_BENCH_SERVER_H

#include <limits.h>

#include "workloads.h"

struct program {
    pid_t pid;
    int output;
    char text[4096];
};

void program_start(struct program *program, const char *const *argv);

/* Waits for its end, and keeps what it printed. */
void program_finish(struct program *program);

/* The path of a program of the build, from this program's folder. */
void program_find(char path[PATH_MAX], const char *relative);

#define HTTP_HELLO "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!"

/* Gives the response to the request that begins here. */
typedef const char *http_handler(const char *request);

/* Serves on loopback from now on, with a task for each connection. Once in a program. */
void server_start(http_handler *handler, char address[CEDE_ADDRESS_MAX]);

/* How many requests it has answered. */
long server_count(void);

/* Runs outside/load.c against the server, at ARG requests a second or flat out, and reports its figures. */
void server_report_load(const char *address, bool on_next_cpu);

#endif
