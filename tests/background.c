#include "tests/background.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>

struct background background_start(const char *const *argv, bool with_stderr)
{
    int ends[2];
    OK(pipe2(ends, O_CLOEXEC));
    struct background program = {.output = ends[0]};
    program.pid = child_start(argv, ends[1], with_stderr ? ends[1] : STDERR_FILENO);
    close(ends[1]);
    return program;
}

struct background background_serve(const char *const *argv, bool with_stderr)
{
    struct background server = background_start(argv, with_stderr);
    expect_text(server.output, "listening on ");
    assert_true(cede_read(server.output, server.address, sizeof server.address - 1, patient_deadline()) > 0);
    server.address[strcspn(server.address, "\n")] = '\0';
    assert_contains(server.address, "127.0.0.1:");
    return server;
}

struct child background_finish(const struct background *program)
{
    static char output[1 << 20];
    int length = OK(cede_read_full(program->output, output, sizeof output - 1, patient_deadline()));
    output[length] = '\0';
    if (cede_read(program->output, &(char){0}, 1, CEDE_NOWAIT) != 0) fail_msg("it has not ended:\n%s", output);
    OK(cede_close(program->output));
    int status;
    assert_int_equal(waitpid(program->pid, &status, 0), program->pid);
    return (struct child){.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
                          .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                          .out = output,
                          .err = ""};
}
