/* Finds the CPU limit in three steps:
 *  1. /proc/self/cgroup names the process's cgroup in the hierarchy that has the CPU controller.
 *  2. /proc/self/mountinfo says where that hierarchy is mounted, and which part of it each mount shows.
 *  3. Every folder from the process's own up to the mount point may hold a limit, and the tightest binds.
 * Files are read a field at a time, since a mount's line has no greatest length. */
#include "platform/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

enum { END_OF_FILE = -1, WORD_SIZE = 32 };

/* ---- Reading fields ---- */

struct reader {
    int fd;   /* negative if the file is missing, and then it reads as empty */
    int stop; /* what ended the last field: a separator, a newline or END_OF_FILE */
    size_t next, filled;
    char buffer[1024];
};

/* Adds to a path of PATH_MAX bytes; changes nothing if there is no room. */
static bool append(char *path, const char *more)
{
    size_t length = strlen(path), more_size = strlen(more) + 1;
    if (length + more_size > PATH_MAX) return false;
    memcpy(path + length, more, more_size);
    return true;
}

/* Borrows the room after `folder` for the file's whole path. */
static void reader_open(struct reader *reader, char *folder, const char *file)
{
    size_t length = strlen(folder);
    reader->fd = append(folder, file) ? open(folder, O_RDONLY | O_CLOEXEC) : -1;
    folder[length] = '\0';
    reader->stop = '\n';
    reader->next = reader->filled = 0;
}

static void reader_close(struct reader *reader)
{
    if (reader->fd >= 0) close(reader->fd);
}

static int read_byte(struct reader *reader)
{
    if (reader->next == reader->filled) {
        ssize_t got = reader->fd < 0 ? 0 : TEMP_FAILURE_RETRY(read(reader->fd, reader->buffer, sizeof reader->buffer));
        if (got <= 0) return END_OF_FILE;
        reader->next = 0;
        reader->filled = (size_t)got;
    }
    return (unsigned char)reader->buffer[reader->next++];
}

static bool line_has_more(const struct reader *reader)
{
    return reader->stop != '\n' && reader->stop != END_OF_FILE;
}

/* Moves to the start of the next line, or of the first; false when there is none. */
static bool next_line(struct reader *reader)
{
    while (line_has_more(reader)) reader->stop = read_byte(reader);
    if (reader->stop == END_OF_FILE) return false;
    reader->stop = '\0';
    return true;
}

/* Reads up to the separator or the end of the line. A field that is absent, or does not fit, reads as empty. */
static void read_field(struct reader *reader, char separator, char *field, size_t size)
{
    size_t length = 0;
    while (line_has_more(reader) && (reader->stop = read_byte(reader)) != separator && line_has_more(reader))
        if (length < size) field[length++] = (char)reader->stop;
    field[length < size ? length : 0] = '\0';
}

static void skip_field(struct reader *reader, char separator)
{
    char nothing[1];
    read_field(reader, separator, nothing, sizeof nothing);
}

static bool field_is(struct reader *reader, char separator, const char *word)
{
    char field[WORD_SIZE];
    read_field(reader, separator, field, sizeof field);
    return strcmp(field, word) == 0;
}

/* Returns 0 for anything but plain digits that fit, which takes in both ways of writing no limit: "max" and "-1". */
static int64_t read_number(struct reader *reader)
{
    char field[WORD_SIZE];
    read_field(reader, ' ', field, sizeof field);
    int64_t number = 0;
    for (const char *c = field; *c; c++) {
        if (*c < '0' || *c > '9' || number > (INT64_MAX - (*c - '0')) / 10) return 0;
        number = number * 10 + (*c - '0');
    }
    return number;
}

/* ---- One cgroup's files ---- */

struct version {
    const char *file_system;
    bool has_controller_option; /* whether a mount must name "cpu" among its options */
    const char *quota_file;
    const char *period_file; /* null if the period follows the quota */
    const char *throttled_time_key;
    int64_t throttled_time_unit;
};

static const struct version v1 = {"cgroup", true, "/cpu.cfs_quota_us", "/cpu.cfs_period_us", "throttled_time", 1};
static const struct version v2 = {"cgroup2", false, "/cpu.max", NULL, "throttled_usec", 1000};

static double read_limit(const struct version *version, char *folder)
{
    struct reader reader;
    reader_open(&reader, folder, version->quota_file);
    next_line(&reader);
    int64_t quota = read_number(&reader);
    if (quota && version->period_file) {
        reader_close(&reader);
        reader_open(&reader, folder, version->period_file);
        next_line(&reader);
    }
    int64_t period = read_number(&reader);
    reader_close(&reader);
    return quota && period ? (double)quota / (double)period : 0;
}

static void read_throttling(const struct version *version, char *folder, struct cgroup_cpu *cpu)
{
    struct reader reader;
    reader_open(&reader, folder, "/cpu.stat");
    while (next_line(&reader)) {
        char key[WORD_SIZE];
        read_field(&reader, ' ', key, sizeof key);
        int64_t number = read_number(&reader);
        if (strcmp(key, "nr_throttled") == 0) cpu->throttled_periods = (uint64_t)number;
        if (strcmp(key, version->throttled_time_key) == 0 && number <= INT64_MAX / version->throttled_time_unit)
            cpu->throttled_ns = number * version->throttled_time_unit;
    }
    reader_close(&reader);
}

/* Visits `below`, a path under the mount point in `folder`, and each of its parents up to that mount point. */
static void tighten_along_path(const struct version *version, char *folder, const char *below, struct cgroup_cpu *cpu)
{
    char *top = folder + strlen(folder);
    if (!append(folder, below)) return;
    for (;;) {
        double limit = read_limit(version, folder);
        if (limit > 0 && (cpu->limit == 0 || limit < cpu->limit)) {
            *cpu = (struct cgroup_cpu){.limit = limit};
            read_throttling(version, folder, cpu);
        }
        char *last_slash = strrchr(top, '/');
        if (!last_slash) return;
        *last_slash = '\0';
    }
}

/* ---- Finding the cgroup ---- */

static bool lists_cpu(const char *names)
{
    for (const char *name = names; name; name = strchr(name, ',')) {
        name += *name == ',';
        if (strncmp(name, "cpu", 3) == 0 && (name[3] == ',' || name[3] == '\0')) return true;
    }
    return false;
}

/* Reads lines of "number:controllers:path". A controller is in one hierarchy only, so on a hybrid system a v1 line
 * that names it beats the v2 line, which names none. Returns null if there is neither. */
static const struct version *find_own_cgroup(struct reader *reader, char path[PATH_MAX])
{
    const struct version *version = NULL;
    while (version != &v1 && next_line(reader)) {
        bool unified = field_is(reader, ':', "0");
        char controllers[256] = "";
        read_field(reader, ':', controllers, sizeof controllers);
        if (!unified && !lists_cpu(controllers)) continue;
        version = unified ? &v2 : &v1;
        read_field(reader, '\n', path, PATH_MAX);
    }
    return version && path[0] == '/' ? version : NULL;
}

/* mountinfo writes a space, a tab, a newline or a backslash as a backslash and three octal digits. */
static void read_escaped_path(struct reader *reader, char path[PATH_MAX])
{
    read_field(reader, ' ', path, PATH_MAX);
    char *to = path;
    for (const char *from = path; *from; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
}

/* Reads a line of "id parent device root point options [tags] - type source options". Returns whether it mounts the
 * hierarchy with the CPU controller. */
static bool read_mount(struct reader *reader, const struct version *version, char root[PATH_MAX], char point[PATH_MAX])
{
    for (int i = 0; i < 3; i++) skip_field(reader, ' ');
    read_escaped_path(reader, root);
    read_escaped_path(reader, point);
    while (line_has_more(reader) && !field_is(reader, ' ', "-")) continue;
    if (!field_is(reader, ' ', version->file_system) || root[0] != '/' || point[0] != '/') return false;
    if (!version->has_controller_option) return true;
    skip_field(reader, ' ');
    while (line_has_more(reader))
        if (field_is(reader, ',', "cpu")) return true;
    return false;
}

/* What is left of `path` after the folder `top`: empty, or starting with a slash. Null if it is not inside. */
static const char *after_folder(const char *path, const char *top)
{
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(path, top, length) != 0 || (path[length] != '/' && path[length] != '\0')) return NULL;
    return strcmp(path + length, "/") == 0 ? "" : path + length;
}

/* Tries every mount that shows the cgroup, since one may show parents that another does not. */
static void tighten_from_mounts(struct reader *reader, const char *root, const struct version *version,
                                const char *own_path, struct cgroup_cpu *cpu)
{
    while (next_line(reader)) {
        char mount_root[PATH_MAX], mount_point[PATH_MAX];
        if (!read_mount(reader, version, mount_root, mount_point)) continue;
        const char *below = after_folder(own_path, mount_root);
        /* A cgroup outside the process's cgroup namespace starts with "/..", and is not under this mount. */
        if (!below || after_folder(below, "/..")) continue;
        char *folder = mount_root; /* which has done its job */
        folder[0] = '\0';
        if (append(folder, root) && append(folder, mount_point)) tighten_along_path(version, folder, below, cpu);
    }
}

struct cgroup_cpu cgroup_read_cpu(const char *root)
{
    struct cgroup_cpu cpu = {0};
    char path[PATH_MAX] = "";
    if (!append(path, root)) return cpu;

    int saved_errno = errno;
    struct reader cgroups, mounts;
    reader_open(&cgroups, path, "/proc/self/cgroup");
    reader_open(&mounts, path, "/proc/self/mountinfo");
    const struct version *version = find_own_cgroup(&cgroups, path);
    if (version) tighten_from_mounts(&mounts, root, version, path, &cpu);
    cpu.is_known = cgroups.fd >= 0 && mounts.fd >= 0;
    reader_close(&cgroups);
    reader_close(&mounts);
    errno = saved_errno;
    return cpu;
}
