/* tools/layers.py, the lint's check of which folder includes which, on a made-up tree. */
#include "tests/support.h"

/* Every folder has a source a.c and a header a.h. The line $2 goes into the file $1. */
#define CHECK_A_TREE                                                                                                   \
    "root=$(mktemp -d) && trap 'rm -r \"$root\"' EXIT\n"                                                               \
    "for folder in platform core core/include preempt tools tests; do\n"                                               \
    "    mkdir \"$root/$folder\" && touch \"$root/$folder/a.c\" \"$root/$folder/a.h\"\n"                               \
    "done\n"                                                                                                           \
    "touch \"$root/core/include/cede.h\" && echo \"$2\" >\"$root/$1\" && python3 tools/layers.py \"$root\""

static struct child check_tree_with(const char *file, const char *line)
{
    return child_exec((const char *[]){"sh", "-c", CHECK_A_TREE, "sh", file, line, NULL}, (struct child_options){0});
}

TEST(includes_may_go_down_the_layers, .procs = -1)
{
    const char *cases[][2] = {
        {"platform/a.c", "#include <stdio.h>"},   {"core/a.c", "#include \"platform/a.h\""},
        {"preempt/a.c", "#include \"core/a.h\""}, {"tools/a.c", "#include <cede.h>"},
        {"tools/a.c", "#include \"a.h\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct child child = check_tree_with(cases[i][0], cases[i][1]);
        assert_exited(&child, 0);
    }
}

TEST(a_wrong_include_is_named_however_it_is_written, .procs = -1)
{
    const char *cases[][3] = {
        {"platform/a.c", "#include <cede.h>", "platform/a.c:1: includes core/include/cede.h"},
        {"platform/b.S", "#include \"core/a.h\"", "platform/b.S:1: includes core/a.h"},
        {"core/a.h", "  #  include <preempt/a.h>", "core/a.h:1: includes preempt/a.h"},
        {"core/a.c", "#include \"../preempt/a.h\"", "core/a.c:1: includes preempt/a.h"},
        {"preempt/a.c", "#include \"tests/a.h\"", "preempt/a.c:1: includes tests/a.h"},
        {"tools/a.c", "#include \"tools/../core/a.h\"", "tools/a.c:1: includes core/a.h"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct child child = check_tree_with(cases[i][0], cases[i][1]);
        assert_exited(&child, 1);
        assert_contains(child.err, cases[i][2]);
    }
}
