/* What the libraries show to a linker and a loader. */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <string.h>

#include "tests/support.h"

static char *inspect(const char *tool, const char *options, const char *file)
{
    const char *argv[] = {tool, options, test_built(file), NULL};
    struct child child = child_exec(argv, (struct child_options){.env = "LC_ALL=C"});
    assert_exited(&child, 0);
    return child.out;
}

static bool is_weak_call_of_libc(const char *name, char type)
{
    return type == 'W' && dlsym(dlopen(LIBGCC_S_SO, RTLD_LAZY | RTLD_NOLOAD), name); /* it searches libc too */
}

/* Lines are "NAME TYPE ...", where U, w and v are the types of symbols that are not defined here. The C library's calls
 * that cede defines must give way to a program's own. */
static void expect_only_cede_names(char *symbols)
{
    assert_contains(symbols, "cede_go T");
    for (char *line; (line = strsep(&symbols, "\n"));) {
        if (strstr(line, "]:")) continue;
        const char *name = strsep(&line, " ");
        if (!line || strchr("Uwv", *line) || is_weak_call_of_libc(name, *line)) continue;
        if (strncmp(name, "cede_", strlen("cede_")) != 0) fail_msg("exported: %s", name);
    }
}

TEST(the_static_library_exports_only_cede_names, .procs = -1)
{
    expect_only_cede_names(inspect("nm", "-Pg", "libcede.a"));
}

TEST(the_shared_library_exports_only_cede_names, .procs = -1)
{
    expect_only_cede_names(inspect("nm", "-PD", "libcede.so"));
}

TEST(neither_library_makes_the_stack_executable, .procs = -1)
{
    static const char *const modules[] = {"libcede.so", "tests/ticking.so", "tests/constructor-static"};
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        char *rest = strstr(inspect("readelf", "-lW", modules[i]), "GNU_STACK");
        assert_non_null(rest);
        const char *header = strsep(&rest, "\n");
        assert_contains(header, " RW ");
    }
}

TEST(neither_library_claims_a_shadow_stack, .procs = -1)
{
    static const char *const libraries[] = {"libcede.a", "libcede.so"};
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        const char *notes = inspect("readelf", "-nW", libraries[i]);
        assert_int_equal(count_occurrences(notes, "SHSTK") + count_occurrences(notes, "GCS"), 0);
    }
}
