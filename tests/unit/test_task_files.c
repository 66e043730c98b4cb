/* Which files a task names, and how. */
#include "model/paths.h"
#include "model/task_files.h"
#include "support.h"

#include <string.h>

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The files of the first task, sorted, each after a letter for its use. */
static char *files_of(const char *jobs) {
    static const char env[] = "HOME=/home/me\0DATA=/data", letters[] = "IOSDPW";
    struct mt_error error;
    struct mt_workload *workload = parse_jobs(jobs, &error);
    expect(workload, "%s: %s", jobs, error.text);
    struct mt_file_lister lister = {.start_dir = "/work", .env = {env, sizeof env}};
    struct mt_instance instance = mt_instance_of(workload->defs.at, 0, 1);
    const struct mt_task_files *files = mt_list_files(&lister, &instance);
    mt_strings lines = {0};
    MT_EACH (file, files->list)
        MT_PUSH(lines,
                mt_format("%c:%s", letters[__builtin_ctz(file->uses)], mt_file_path(files, file)));
    mt_sort((void *)lines.at, lines.count, sizeof *lines.at, compare_texts);
    mt_buf out = {0};
    MT_EACH (line, lines)
        mt_buf_printf(&out, "%s%s", out.count > 0 ? " " : "", *line);
    mt_strings_release(&lines);
    mt_file_lister_release(&lister);
    mt_workload_destroy(workload);
    return mt_buf_text(&out);
}

#define SCRIPT(text) "[{'items':['x y'],'command':'" text "'}]"

TEST(the_words_that_may_name_files) {
    static const char *const table[][2] = {
        {SCRIPT("./sim a -v --ref=r 2>&1 >>log <in"), "P:sim W:a W:in W:log W:r"},
        {SCRIPT("gzip {item}.fq"), "W:x y.fq"},
        {SCRIPT("cat $MTSCHED_ITEM ~/a ${DATA}/b $PWD/c $UNSET/d *.e"),
         "W:/data/b W:/home/me/a W:c W:x y"},
        {SCRIPT("module load; X=cfg python3.11 -u run.py"), "P:run.py W:cfg W:load"},
        {SCRIPT("cat {item}_R{1,2}.fq"), "W:x y_R1.fq W:x y_R2.fq"},
        {SCRIPT("{ cat a{,{b,c}{09..10}}; }"), "W:a W:ab09 W:ab10 W:ac09 W:ac10"},
        {SCRIPT("cat {a} {b,c {1..3} e{1..2000} {{item},d}"), "W:d W:x y W:{a} W:{b,c"},
        {SCRIPT("i=7; export D=d; cat $D/in_$i"), "W:7 W:d W:d/in_7"},
        {SCRIPT("DATA=$(pwd) E=e; cd $E; cat $DATA/a b"), "W:e W:e/b"},
        {SCRIPT("cat ${1:-b} ${DATA:-c} ${2:-$UNSET}"), "W:/data W:b"},
        {"[{'command':'cat $OPTIONS','env':{'OPTIONS':'-i a'}}]", "W:a"},
        {SCRIPT("FC=ifort; $FC s; ./built"), "W:built W:ifort W:s"},
        {SCRIPT("C=$(pwd); cat ${C:-d} e"), "W:e"},
        {SCRIPT("make; ./built"), "W:built"},
        {SCRIPT("python -m tool f"), "W:f W:tool"},
        {SCRIPT("(cd a; cd ../b/c; cat d); cat e; cd $X; cat f /g"), "W:/g W:b/c/d W:e"},
        {SCRIPT("cat <<E a # b\\nc\\nE\\ncat `cat d` $((1 + 2)) <<< e"), "W:a W:d"},
        {SCRIPT("cat /dev/null /proc/uptime /work/a/./b"), "W:a/b"},
        {"[{'command':['bash','-ec','./a b'],'cwd':'c','stdin':'i','stdout':'o'}]",
         "D:o P:c/a S:i W:c/b"},
        {"[{'command':'cp a b','inputs':'./a','outputs':['b/']}]", "I:a O:b"},
        {"[{'array':'1-2','call':['./lib.so','f','{item}','{item}.in']}]", "P:lib.so W:1.in"},
    };
    EACH_ROW (row, table) {
        char *found = files_of((*row)[0]);
        expect(strcmp(found, (*row)[1]) == 0, "%s gives %s", (*row)[0], found);
        free(found);
    }
}

TEST(a_file_has_one_name) {
    static const char *const table[][3] = {{NULL, ".//a/./b/", "a/b"}, {"a", "../../b", "../b"},
                                           {"/work/a", "b", "a/b"},    {"a", "/worker", "/worker"},
                                           {NULL, "a/..", "."},        {NULL, "/a/../b", "/b"}};
    mt_buf out = {0};
    EACH_ROW (row, table)
        assert_string_equal(mt_path_tidy(&out, "/work", (*row)[0], (*row)[1]), (*row)[2]);
    MT_RELEASE(out);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_words_that_may_name_files),
                                       cmocka_unit_test(a_file_has_one_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
