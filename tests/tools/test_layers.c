/* tools/layers.py, the lint's check of which folder uses which, on a made-up tree. */
#include "tests/support.h"

/* Every folder has a header a.h, and a source a.c that defines in_FOLDER. The line $2 goes into the file $1. The
 * command $3 runs once the sources have been compiled. */
static const char check_a_tree[] =
    "set -e; script=$PWD/tools/layers.py root=$(mktemp -d); trap 'rm -r \"$root\"' EXIT; cd \"$root\"\n"
    "for folder in platform core/base core/stack core/sched preempt core/sync core/io core/diag tools tests; do\n"
    "    mkdir -p $folder; touch $folder/a.h; echo \"int in_${folder#core/};\" >$folder/a.c\n"
    "done\n"
    "mkdir core/include; echo 'extern int cede_api;' >core/include/cede.h; echo 'int cede_api;' >>core/sync/a.c\n"
    "printf '/* Not\\nint in_preempt; */\\nvoid hook(void);\\n' >core/sched/preemption.h\n"
    "echo 'void hook(void) {}' >>preempt/a.c\n"
    "echo \"$2\" >\"$1\"\n"
    "for source in $(find * -name '*.[cS]'); do\n"
    "    mkdir -p build/obj/${source%/*}; cc -I. -Icore/include -c $source -o build/obj/$source.o\n"
    "done\n"
    "eval \"$3\"; python3 \"$script\" --root . build";

#define USES(name) "extern int " name "; int *use = &" name ";"
#define CALLS_HOOK "void hook(void); void use(void) { hook(); }"

struct tree {
    const char *file, *line;
    const char *fault; /* null if the tree is in order */
    const char *after_build;
};

static void check_trees(const struct tree *trees, size_t count)
{
    for (const struct tree *tree = trees; tree < trees + count; tree++) {
        const char *command[] = {"sh", "-c", check_a_tree, "sh", tree->file, tree->line, tree->after_build, NULL};
        struct child child = child_exec(command, (struct child_options){0});
        assert_exited(&child, tree->fault ? 1 : 0);
        if (tree->fault) assert_contains(child.err, tree->fault);
    }
}

TEST(includes_may_go_down_the_layers, .procs = -1)
{
    const struct tree trees[] = {
        {.file = "platform/b.c", .line = "#include <stdio.h>\n#include <cede.h>"},
        {.file = "core/diag/b.c", .line = "#include \"platform/a.h\"\n#include \"core/io/a.h\""},
        {.file = "preempt/b.c", .line = "#include \"core/sched/a.h\""},
        {.file = "tools/b.c", .line = "#include <cede.h>\n#include \"a.h\""},
    };
    check_trees(trees, COUNT_OF(trees));
}

TEST(a_wrong_include_is_named_however_it_is_written, .procs = -1)
{
    const struct tree trees[] = {
        {"platform/b.S", "#include \"core/base/a.h\"", .fault = "platform/b.S:1: includes core/base/a.h"},
        {"core/sched/a.h", "  #  include <preempt/a.h>", .fault = "core/sched/a.h:1: includes preempt/a.h"},
        {"core/sync/b.c", "#include \"../io/a.h\"", .fault = "core/sync/b.c:1: includes core/io/a.h"},
        {"core/include/b.h", "#include \"platform/a.h\"", .fault = "core/include/b.h:1: includes platform/a.h"},
        {"preempt/b.c", "#include \"tests/a.h\"", .fault = "preempt/b.c:1: includes tests/a.h"},
        {"tools/b.c", "#include \"tools/../core/base/a.h\"", .fault = "tools/b.c:1: includes core/base/a.h"},
    };
    check_trees(trees, COUNT_OF(trees));
}

TEST(symbols_may_go_down_the_layers_and_up_through_one_header, .procs = -1)
{
    const struct tree trees[] = {
        {.file = "core/diag/b.c", .line = USES("in_preempt")},
        {.file = "preempt/b.c", .line = USES("in_sched")},
        {.file = "core/sched/b.c", .line = CALLS_HOOK},
        {.file = "tools/b.c", .line = USES("cede_api")},
    };
    check_trees(trees, COUNT_OF(trees));
}

TEST(a_wrong_symbol_is_named_though_nothing_is_included, .procs = -1)
{
    const struct tree trees[] = {
        {"core/base/b.c", USES("in_stack"), .fault = "core/base/b.c: uses in_stack of core/stack/a.c"},
        {"core/sched/b.c", USES("cede_api"), .fault = "core/sched/b.c: uses cede_api of core/sync/a.c"},
        {"core/sched/b.c", USES("in_preempt"), .fault = "core/sched/preemption.h does not declare it"},
        {"core/stack/b.c", CALLS_HOOK, .fault = "core/stack/b.c: uses hook of preempt/a.c"},
        {"core/io/b.c", "#pragma weak in_diag\n" USES("in_diag"), .fault = "core/io/b.c: uses in_diag"},
        {"tools/b.c", USES("in_platform"), .fault = "tools/b.c: uses in_platform of platform/a.c"},
    };
    check_trees(trees, COUNT_OF(trees));
}

TEST(what_cannot_be_checked_is_a_fault, .procs = -1)
{
    const struct tree trees[] = {
        {"core/b.c", "", .fault = "core/b.c: is in none of the layers"},
        {"core/io/b.c", "", "core/io/: there are no sources", .after_build = "rm -r core/io"},
        {"core/io/b.c", "", "core/io/b.c: there is no build/obj/", .after_build = "rm build/obj/core/io/b.c.o"},
        {"core/io/b.c", "", "nm failed", .after_build = "echo text >build/obj/core/io/b.c.o"},
    };
    check_trees(trees, COUNT_OF(trees));
}

TEST(a_name_of_libcs_or_of_a_tools_own_is_not_the_librarys, .procs = -1)
{
    const struct tree trees[] = {
        {"core/base/b.c", USES("in_tools"),
         .after_build = "objcopy --weaken --redefine-sym in_diag=in_tools "
                        "build/obj/core/diag/a.c.o"},
        {"tools/b.c", USES("in_base"), .after_build = "cp build/obj/core/base/a.c.o build/obj/tools/a.c.o"},
    };
    check_trees(trees, COUNT_OF(trees));
}

TEST(the_object_of_a_source_that_has_gone_is_ignored, .procs = -1)
{
    check_trees(&(struct tree){"core/base/b.c", USES("in_diag"), .after_build = "rm core/base/b.c"}, 1);
}
