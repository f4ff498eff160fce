/* The cgroup reader alone, on made-up trees. */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/cgroup.h"
#include "tests/support.h"

#define V2_MOUNT "30 24 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNTS                                                                                                      \
    "33 30 0:28 / /cg/cpuset rw shared:9 - cgroup cgroup rw,cpuset\n"                                                  \
    "34 30 0:29 / /cg/cpu,cpuacct rw shared:10 master:2 - cgroup cgroup rw,cpu,cpuacct\n"

static char root[PATH_MAX];

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_tree(void)
{
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *file, const char *text)
{
    if (!*root) {
        (void)snprintf(root, sizeof root, "%s", test_built("tests/cgroup-XXXXXX"));
        assert_non_null(mkdtemp(root));
        assert_int_equal(atexit(remove_tree), 0);
    }
    char *path;
    assert_true(asprintf(&path, "%s%s", root, file) > 0);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        assert_true(mkdir(path, 0700) == 0 || errno == EEXIST);
    }
    FILE *stream = fopen(path, "we");
    assert_non_null(stream);
    assert_true(fputs(text, stream) >= 0);
    assert_int_equal(fclose(stream), 0);
    free(path);
}

static void put_proc(const char *cgroups, const char *mounts)
{
    put("/proc/self/cgroup", cgroups);
    put("/proc/self/mountinfo", mounts);
}

static int millicpus(void)
{
    return (int)(cgroup_read_cpu(root).limit * 1000 + 0.5);
}

/* `before`, then 100,000 letters, then `after`. */
static char *with_long_middle(const char *before, const char *after)
{
    static char middle[100001];
    memset(middle, 'x', sizeof middle - 1);
    char *text;
    assert_true(asprintf(&text, "%s%s%s", before, middle, after) > 0);
    return text;
}

TEST(v2_gives_the_limit_and_the_throttling, .procs = -1)
{
    put_proc("0::/app\n", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" V2_MOUNT);
    put("/cg/app/cpu.max", "150000 100000\n");
    put("/cg/app/cpu.stat", "usage_usec 9\nnr_periods 40\nnr_throttled 7\nthrottled_usec 1234\n");
    assert_int_equal(millicpus(), 1500);
    assert_int_equal(cgroup_read_cpu(root).throttled_periods, 7);
    assert_int_equal(cgroup_read_cpu(root).throttled_ns, 1234000);

    put("/cg/app/cpu.max", "max 100000\n");
    assert_int_equal(millicpus(), 0);
    assert_int_equal(cgroup_read_cpu(root).throttled_periods, 0);
}

TEST(v1_gives_the_limit_and_the_throttling, .procs = -1)
{
    put_proc("5:cpuset:/other\n4:cpuacct,cpu:/app\n1:name=systemd:/other\n", V1_MOUNTS);
    put("/cg/cpu,cpuacct/app/cpu.cfs_quota_us", "25000\n");
    put("/cg/cpu,cpuacct/app/cpu.cfs_period_us", "50000\n");
    put("/cg/cpu,cpuacct/app/cpu.stat", "nr_periods 40\nnr_throttled 3\nthrottled_time 999\n");
    put("/cg/cpuset/app/cpu.cfs_quota_us", "1000\n");
    put("/cg/cpuset/app/cpu.cfs_period_us", "50000\n");
    assert_int_equal(millicpus(), 500);
    assert_int_equal(cgroup_read_cpu(root).throttled_periods, 3);
    assert_int_equal(cgroup_read_cpu(root).throttled_ns, 999);

    put("/cg/cpu,cpuacct/app/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(millicpus(), 0);
}

TEST(a_hybrid_tree_uses_the_hierarchy_with_the_cpu_controller, .procs = -1)
{
    put_proc("4:cpu,cpuacct:/old\n0::/new\n", V2_MOUNT V1_MOUNTS);
    put("/cg/cpu,cpuacct/old/cpu.cfs_quota_us", "300000\n");
    put("/cg/cpu,cpuacct/old/cpu.cfs_period_us", "100000\n");
    put("/cg/new/cpu.max", "100000 100000\n");
    assert_int_equal(millicpus(), 3000);
    put("/proc/self/cgroup", "0::/new\n4:cpu,cpuacct:/old\n");
    assert_int_equal(millicpus(), 3000);
    put("/proc/self/cgroup", "0::/new\n5:cpuset:/old\n4:cpuacct:/old\n3:name=cpu:/old\n");
    assert_int_equal(millicpus(), 1000);
}

TEST(the_tightest_limit_binds_at_whatever_level, .procs = -1)
{
    put_proc("0::/pods/pod/app\n", V2_MOUNT);
    put("/cpu.max", "1000 100000\n");
    put("/cg/pods/sibling/cpu.max", "1000 100000\n");
    put("/cg/pods/pod/app/cpu.max", "400000 100000\n");
    put("/cg/pods/pod/app/cpu.stat", "nr_throttled 1\nthrottled_usec 1\n");
    assert_int_equal(millicpus(), 4000);

    put("/cg/pods/cpu.max", "500000 250000\n");
    put("/cg/pods/cpu.stat", "nr_throttled 2\n");
    put("/cg/cpu.max", "300000 100000\n");
    assert_int_equal(millicpus(), 2000);
    assert_int_equal(cgroup_read_cpu(root).throttled_periods, 2);
    assert_int_equal(cgroup_read_cpu(root).throttled_ns, 0);

    put("/cg/cpu.max", "100000 100000\n");
    assert_int_equal(millicpus(), 1000);
}

TEST(a_mount_may_show_only_part_of_the_tree, .procs = -1)
{
    put_proc("0::/docker/abc\n", "30 24 0:26 /docker/abc /cg rw - cgroup2 none rw\n");
    put("/cg/cpu.max", "200000 100000\n");
    put("/cg/docker/abc/cpu.max", "1000 100000\n");
    put("/cg/inner/cpu.max", "50000 100000\n");
    assert_int_equal(millicpus(), 2000);
    put("/proc/self/cgroup", "0::/docker/abc/inner\n");
    assert_int_equal(millicpus(), 500);
    put("/proc/self/cgroup", "0::/docker/abcdef\n");
    assert_int_equal(millicpus(), 0);
    put("/proc/self/cgroup", "0::/docker\n");
    assert_int_equal(millicpus(), 0);
}

TEST(every_mount_that_shows_the_cgroup_counts, .procs = -1)
{
    put_proc("0::/pod/app\n", "28 24 0:26 /other /other rw - cgroup2 none rw\n"
                              "29 24 0:26 /pod/app /own rw - cgroup2 none rw\n" V2_MOUNT);
    put("/other/cpu.max", "1000 100000\n");
    put("/own/cpu.max", "400000 100000\n");
    put("/cg/pod/cpu.max", "200000 100000\n");
    assert_int_equal(millicpus(), 2000);
}

TEST(a_namespace_shows_its_root_and_nothing_outside, .procs = -1)
{
    put_proc("0::/\n", V2_MOUNT);
    put("/cg/cpu.max", "200000 100000\n");
    put("/outside/cpu.max", "50000 100000\n");
    assert_int_equal(millicpus(), 2000);
    put("/proc/self/cgroup", "0::/../outside\n");
    assert_int_equal(millicpus(), 0);
}

TEST(paths_may_hold_spaces_colons_and_backslashes, .procs = -1)
{
    put_proc("0::/a b\\x2d/c:d e", "30 24 0:26 /a\\040b\\134x2d /my\\040cg\\0111 rw - cgroup2  rw");
    put("/my cg\t1/c:d e/cpu.max", "250000 100000");
    assert_int_equal(millicpus(), 2500);
}

TEST(very_long_lines_hide_nothing_after_them, .procs = -1)
{
    put("/cg/app/cpu.max", "200000 100000\n");
    char *cgroups = with_long_middle("3:memory:/", "\n0::/app\n");
    char *mounts[] = {
        with_long_middle("22 1 0:40 / / rw - overlay overlay lowerdir=", "\n" V2_MOUNT),
        with_long_middle("22 1 0:26 / /", " rw - cgroup2 none rw\n" V2_MOUNT),
        with_long_middle("30 24 0:26 / /cg rw,", " - cgroup2 none rw\n"),
    };
    for (size_t i = 0; i < COUNT_OF(mounts); i++) {
        put_proc(cgroups, mounts[i]);
        assert_int_equal(millicpus(), 2000);
        free(mounts[i]);
    }
    free(cgroups);
}

TEST(a_senseless_file_means_no_limit_at_its_level, .procs = -1)
{
    static const char *const senseless[] = {
        "",
        "\n",
        "50000\n",
        "50000 0\n",
        "0 100000\n",
        "-5 100\n",
        "5x 100000\n",
        "5 100000x\n",
        "0.5 1\n",
        "50000\n100000\n",
        "50000 max",
        "1 18446744073709551716\n",
        "\xff\xfe \x01\n",
    };
    put_proc("0::/pod/app\n", V2_MOUNT);
    put("/cg/pod/cpu.max", "300000 100000\n");
    put("/cg/pod/cpu.stat", "nr_throttled many\nthrottled_usec 9223372036854775807\n");
    for (size_t i = 0; i < COUNT_OF(senseless); i++) {
        put("/cg/pod/app/cpu.max", senseless[i]);
        assert_int_equal(millicpus(), 3000);
    }
    assert_int_equal(cgroup_read_cpu(root).throttled_periods, 0);
    assert_int_equal(cgroup_read_cpu(root).throttled_ns, 0);
}

TEST(missing_files_mean_no_limit_and_leave_no_trace, .procs = -1)
{
    put("/cg/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    int free_fd = dup(STDIN_FILENO);
    close(free_fd);
    errno = EDOM;
    assert_int_equal(millicpus(), 0);
    assert_int_equal(errno, EDOM);
    put("/proc/self/cgroup", "4:cpu:/gone\n");
    assert_int_equal(millicpus(), 0);
    put("/proc/self/mountinfo", V1_MOUNTS);
    assert_int_equal(millicpus(), 0);
    put("/cg/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    assert_int_equal(millicpus(), 500);
    for (int fd = free_fd; fd < free_fd + 4; fd++) assert_int_equal(fcntl(fd, F_GETFD), -1);
}

TEST(damaged_proc_files_give_the_true_limit_or_none, .procs = -1)
{
    put("/cg/a/cpu.max", "200000 100000\n");
    uint64_t seed = 1;
    int found = 0, rounds = 500;
    for (int round = 0; round < rounds; round++) {
        char cgroups[] = "1:name=x:/\n0::/a/b\n", mounts[] = V1_MOUNTS V2_MOUNT;
        static const char damage[] = " \n\\:,-/.07"; /* with its final zero, which cuts the file short */
        cgroups[random_below(&seed, sizeof cgroups - 1)] = damage[random_below(&seed, sizeof damage)];
        for (int i = 0; i < 3; i++)
            mounts[random_below(&seed, sizeof mounts - 1)] = damage[random_below(&seed, sizeof damage)];
        put_proc(cgroups, mounts);
        int limit = millicpus();
        assert_true(limit == 0 || limit == 2000);
        found += limit != 0;
    }
    assert_in_range(found, 1, rounds - 1);
}
