/* Runs a command with a time limit in seconds, and prints its output:  subprocess 2 sh -c 'echo begun; sleep 10'
 * No thread waits for the command. When time is up, it is killed with all that it started, and leaves no zombie. */
#include <cede.h>
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Starts the command as the leader of a new process group. Returns its id, or an error. */
static pid_t spawn(char **argv, int output)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    pid_t pid = 0;
    int error = posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    if (!error) error = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!error) error = posix_spawnp(&pid, argv[0], &files, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error ? -error : pid;
}

static int status; /* as waitpid gives it */

/* Copies the command's output until it ends, or until the task is cancelled. */
static int run_command(void *argv)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return -errno; /* without the flag, other tasks' commands would hold it open */
    pid_t pid = spawn(argv, ends[1]);
    close(ends[1]);
    char buffer[4096];
    ssize_t n = pid;
    while (n > 0 && (n = cede_read(ends[0], buffer, sizeof buffer, CEDE_FOREVER)) > 0)
        fwrite(buffer, 1, (size_t)n, stdout);
    int error = n < 0 ? (int)n : cede_wait_child(pid, &status, CEDE_FOREVER);
    if (error == -ECANCELED) {
        kill(-pid, SIGKILL); /* until the child has been waited for, no other process can have its id */
        cede_shield_begin(); /* a cancelled task's wait would fail at once */
        cede_wait_child(pid, &status, CEDE_FOREVER);
        cede_shield_end();
    }
    cede_close(ends[0]);
    return error;
}

int main(int argc, char **argv)
{
    char *end = NULL;
    double seconds = argc > 2 ? strtod(argv[1], &end) : 0;
    if (!(seconds > 0 && seconds < 1e9) || *end) errx(2, "usage: subprocess SECONDS COMMAND [ARGUMENT...]");
    cede_group *group = cede_group_new(NULL);
    int error = group ? cede_group_go(group, run_command, argv + 2, CEDE_FOREVER) : -ENOMEM;
    if (!error) error = cede_group_wait(group, cede_after((int64_t)(seconds * CEDE_SEC)));
    cede_group_free(group); /* cancels the task if it is still running, and waits for it */
    if (error) warnx("%s: %s", argv[2], cede_strerror(error));
    if (WIFSIGNALED(status)) return 128 + WTERMSIG(status);
    return error ? 1 : WEXITSTATUS(status);
}
