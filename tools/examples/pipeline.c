/* Sums the squares of the numbers on stdin, one to a line, in three stages:  seq 1000 | pipeline
 * Small channels bound its memory, and the first error stops every stage:  yes oops | pipeline  */
#include <cede.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORKERS = 4, LINE = 32 };

static cede_chan *lines, *squares;

/* Cancellation cannot end a wait inside stdio, so this stage notices it at its next line. */
static int read_lines(void *unused)
{
    (void)unused;
    for (char line[LINE]; fgets(line, sizeof line, stdin);) {
        if (!strchr(line, '\n') && !feof(stdin)) return -EMSGSIZE;
        line[strcspn(line, "\n")] = '\0';
        int result = cede_chan_send(lines, line, CEDE_FOREVER);
        if (result < 0) return result;
    }
    return ferror(stdin) ? -EIO : cede_chan_close(lines);
}

static int square_lines(void *unused)
{
    (void)unused;
    char line[LINE], *end;
    int result;
    while ((result = cede_chan_recv(lines, line, CEDE_FOREVER)) == 0) {
        double number = strtod(line, &end), square = number * number;
        if (end == line || end[strspn(end, " \t\r")]) {
            warnx("\"%s\" is not a number", line);
            return -EINVAL;
        }
        if ((result = cede_chan_send(squares, &square, CEDE_FOREVER)) < 0) break;
    }
    return result == -EPIPE ? 0 : result;
}

/* The workers are a nested group, so that their output is closed when the last has ended. */
static int run_workers(void *unused)
{
    cede_group *workers = cede_group_new(NULL);
    if (!workers) return -ENOMEM;
    int result = 0;
    for (int i = 0; i < WORKERS && result == 0; i++)
        result = cede_group_go(workers, square_lines, unused, CEDE_FOREVER);
    if (result == 0 || result == -ECANCELED) result = cede_group_wait(workers, CEDE_FOREVER);
    cede_group_free(workers);
    return result ? result : cede_chan_close(squares);
}

static int add_up(void *sum)
{
    int result;
    for (double square; (result = cede_chan_recv(squares, &square, CEDE_FOREVER)) == 0;) *(double *)sum += square;
    return result == -EPIPE ? 0 : result;
}

int main(void)
{
    lines = cede_chan_new(LINE, 16);
    squares = cede_chan_new(sizeof(double), 16);
    cede_group *stages = cede_group_new(NULL);
    if (!lines || !squares || !stages) errx(1, "out of memory");

    double sum = 0;
    cede_group_fn *const last_to_first[] = {add_up, run_workers, read_lines};
    int result = 0;
    for (int i = 0; i < 3 && result == 0; i++) result = cede_group_go(stages, last_to_first[i], &sum, CEDE_FOREVER);
    if (result == 0) result = cede_group_wait(stages, CEDE_FOREVER);
    cede_group_free(stages);
    if (result) errx(1, "stopped: %s", cede_strerror(result));
    printf("sum of squares: %.15g\n", sum);
    return 0;
}
