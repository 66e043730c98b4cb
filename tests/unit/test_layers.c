/* Keeps the dependencies between the folders of src one-way, by reading their #include lines.
 * tests/e2e/test_call_circles.py does the same for the files, from what the compiler made. */
#include "base/text.h"
#include "os/files.h"
#include "support.h"

#include <fnmatch.h>
#include <glob.h>
#include <unistd.h>

/* A folder may include its own headers and those of lower levels. */
static int level_of(const char *path) {
    static const struct {
        const char *folder;
        int level;
    } levels[] = {{"base/", 1},    {"os/", 2},      {"model/", 3},  {"neural/", 3},
                  {"sched/", 4},   {"formats/", 4}, {"site/", 4},   {"policies/", 5},
                  {"journal/", 5}, {"rundir/", 6},  {"resume/", 7}, {"api/", 7},
                  {"report/", 8},  {"comm/", 8},    {"exec/", 9},   {"pmi/", 9},
                  {"agents/", 10}, {"rank0/", 10},  {"sim/", 10},   {"learn/", 11},
                  {"launch/", 11}, {"cli/", 12}};
    EACH_ROW (row, levels)
        if (mt_text_starts_with(path, row->folder))
            return row->level;
    return 0;
}

static bool is_like(const char *path, const char *pattern) {
    return fnmatch(pattern, path, FNM_EXTMATCH) == 0;
}

/* `file` is relative to src. `header` is as written, with its opening quote or bracket. */
static bool may_include(const char *file, const char *header) {
    bool is_quoted = *header++ == '"';
    if (is_like(header, "@(mpi|mpi-ext|mtsched).h"))
        return is_like(file, "@(comm/*|exec/calls.c)");
    if (level_of(header) == 0)
        return !is_quoted || !strchr(header, '/');
    if (strncmp(file, header, strcspn(file, "/") + 1) == 0)
        return true;
    return level_of(header) < level_of(file) && !is_like(header, "sched/core.h") &&
           !(is_like(header, "os/*") && is_like(file, "@(model|sched|policies)/*"));
}

TEST(the_rules_refuse_what_they_should) {
    static const char *const table[][2] = {
        {"base/a.c", "\"os/files.h"},    {"sched/a.c", "\"formats/items.h"},
        {"policies/a.c", "\"os/loop.h"}, {"rank0/a.c", "\"agents/a.h"},
        {"agents/a.c", "\"rank0/a.h"},   {"rank0/a.c", "\"sched/core.h"},
        {"exec/spawn.c", "<mpi.h"},      {"base/a.c", "\"../cli/a.h"}};
    EACH_ROW (row, table)
        expect(!may_include((*row)[0], (*row)[1]), "%s may include %s", (*row)[0], (*row)[1]);
}

static size_t count_violations(const char *file) {
    mt_buf content = {0};
    size_t violations = 0;
    expect(level_of(file) > 0, "give the folder of %s a level", file);
    assert_true(mt_read_file(file, MT_MIB, &content));
    char *rest = mt_buf_text(&content), header[128];
    for (const char *line; (line = mt_text_next_line(&rest));) {
        if (sscanf(line, " # include %c%126[^\">]", header, header + 1) == 2 &&
            !may_include(file, header)) {
            print_error("src/%s must not have %s\n", file, line);
            violations++;
        }
    }
    MT_RELEASE(content);
    return violations;
}

TEST(the_sources_keep_the_rules) {
    glob_t files;
    size_t violations = 0;
    assert_int_equal(chdir(SOURCE_FOLDER), 0);
    assert_int_equal(glob("*/*.[ch]", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        violations += count_violations(files.gl_pathv[i]);
    globfree(&files);
    assert_int_equal(violations, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rules_refuse_what_they_should),
        cmocka_unit_test(the_sources_keep_the_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
