/* Command lists, JSON Lines, DAG files and tables of items, as people save them. */
#include "formats/formats.h"
#include "formats/job_writer.h"
#include "model/command.h"
#include "support.h"

/* The warnings, then the items of an array or else the job file; or the error. */
static void expect_outcome(const char *name, const char *input, enum mt_format format,
                           const char *part) {
    char *text = mt_strdup(input), *result;
    size_t size;
    struct mt_error error;
    struct mt_workload *workload =
        mt_workload_parse(name, text, &(struct mt_read_options){.format = format}, &error);
    FILE *stream = open_memstream(&result, &size);
    expect(stream, "no stream");
    if (workload && mt_workload_resolve(workload, &error)) {
        MT_EACH (warning, workload->warnings)
            fprintf(stream, "warning: %s\n", *warning);
        if (workload->defs.at[0].array) {
            MT_EACH (item, workload->defs.at[0].array->items)
                fprintf(stream, "<%s>", *item);
        } else {
            mt_job_file_write(stream, workload, (struct mt_words){0});
        }
    } else {
        fprintf(stream, "error: %s", error.text);
    }
    fclose(stream);
    for (char *c = result; (c = strchr(c, MT_COLUMN_SEPARATOR));)
        *c = '|';
    expect(strstr(result, part), "%s gave %s", input, result);
    mt_workload_destroy(workload);
    free(text);
    free(result);
}

TEST(commands_that_stand_alone_are_taken) {
    static const char *const lines[] = {"cd a && ./run",
                                        "A=1 B='x y' ./run",
                                        "export A=1; ./run",
                                        "echo \"$(echo \"it's\")\" `date` > done # don't",
                                        "echo if for {} \\' \\( $# a#b",
                                        "for n in 1 2; do if a; then b; fi done",
                                        "case $1 in a) b;; esac",
                                        "f() { a; }; (f) | echo $((1 << 2)) & wait",
                                        "a 2>&1 >&- ${b:-c} {} '&>' \"{d,e}\" \\&",
                                        "[ -e a ]&&  b",
                                        "{ a & } > b",
                                        "a && 'b'",
                                        "./run,fast a,b",
                                        ": nothing",
                                        "a &> log",
                                        "diff <(a) b <<< c",
                                        "a $'it\\'s' {1..3}",
                                        "for ((;;)); do a; done",
                                        "for a in 1; { b; }",
                                        "if a; then (b) fi",
                                        "function f { a; }; f",
                                        "echo \"${a:-\"it's\"}\" ${b%(} ${c:- #} $[1<<2]",
                                        "source a.sh 1\nsource a.sh 2",
                                        "a\ncd ..",
                                        "a\nwait",
                                        "[ -e a ]",
                                        "[[ ! -e a ]]",
                                        "<in sort >out",
                                        "echo id,num_gpu > f",
                                        "echo id,num_gpu",
                                        "a --columns id,num_gpu,b",
                                        "cd a; num_gpu",
                                        "a \\\nTASK b \\\n1 2 \\\nc,num_gpu",
                                        "#swarm -f list -g 4\n# SBATCH -n 1\na",
                                        "barrier.sh",
                                        "SLURM_ARRAY_TASK_ID=3; a $SLURM_ARRAY_TASK_ID",
                                        "echo LAUNCHER_JID \\$LAUNCHER_JID $MY_LAUNCHER_JID",
                                        "sbatch -a 1-3 --wrap 'a $SLURM_ARRAY_TASK_ID'"};
    EACH_ROW (line, lines)
        expect_outcome("f", *line, MT_FORMAT_BY_CONTENT, "\"tasks\": [\n    \"");
    expect_outcome("f", " a \t\r\r# b\rc\\  ", MT_FORMAT_BY_CONTENT, "\"a\",\n    \"c\\\\ \"\n");
}

TEST(backslashes_and_disbatch_affixes_make_one_command) {
    static const char *const table[][2] = {
        {"a \\\r\n  b; \\\nc\nd", "\"a   b; c\",\n    \"d\""},
        {"a '\\\nb' \"\\\nc\"", "\"a '\\\\\\u000ab' \\\"c\\\"\""},
        {"a \\\\\nb # \\\nc \\", "\"a \\\\\\\\\",\n    \"b # \\\\\",\n    \"c\""},
        {"a \\\n\nb \\\nc\nd '", "f:5: not a list of commands: a quote"},
        {"#DISBATCH PREFIX cd a ; ( \n#DISBATCH SUFFIX  ) &> log\nb\n#DISBATCH PREFIX (\n\nc",
         "\"cd a ; ( b ) &> log\",\n    \"(c ) &> log\""}};
    EACH_ROW (row, table)
        expect_outcome("f", (*row)[0], MT_FORMAT_BY_CONTENT, (*row)[1]);
}

TEST(what_other_launchers_read_is_refused_by_name) {
    static const char *const table[][3] = {
        {"a\n#DISBATCH BARRIER\nb", "f:2: #DISBATCH BARRIER", "split the list"},
        {"#DISBATCH barrier CHECK", "f:1: #DISBATCH BARRIER", "\"after\""},
        {"#DISBATCH REPEAT 5 a", "#DISBATCH REPEAT", "--set array="},
        {"#DISBATCH PERENGINE START a\nb", "#DISBATCH PERENGINE", "\"hosts\""},
        {"#DISBATCH NEW\nb", "#DISBATCH NEW", "only PREFIX and SUFFIX"},
        {"#DISBATCH SUFFIX > ${DISBATCH_JOBID}\na", "f:2: $DISBATCH_JOBID", "env.DISBATCH_JOBID="},
        {"#SWARM -t 4 -g 20\na", "#SWARM holds options", "--set cpus="},
        {"#SBATCH --mem=1G\na", "f:1: #SBATCH holds options", "--set cpus="},
        {"#PBS -l ncpus=4\na", "#PBS holds options", "--set cpus="},
        {"a\nbarrier \nb", "f:2: pylauncher's barrier", "split the list"},
        {"a\n__barrier__\nb", "f:2: pylauncher's __barrier__", "split the list"},
        {"4,./prog", "pylauncher's core count", "--set cpus=4"},
        {"a > out_PYL_ID", "PYL_ID", "$MTSCHED_TASK_ID"},
        {"a\nwait\nb", "f:2: wait cannot hold back", "split the list"},
        {"a\nb > $LAUNCHER_JID", "f:2: $LAUNCHER_JID is set by TACC", "$MTSCHED_TASK_ID"},
        {"a $((LAUNCHER_TSK_ID % 4))", "$LAUNCHER_TSK_ID", "--set gpus=1"},
        {"a ${SLURM_ARRAY_TASK_ID:-1}", "$SLURM_ARRAY_TASK_ID", "$MTSCHED_ITEM"}};
    unsetenv("SLURM_ARRAY_TASK_ID");
    EACH_ROW (row, table) {
        expect_outcome("f", (*row)[0], MT_FORMAT_BY_CONTENT, (*row)[1]);
        expect_outcome("f", (*row)[0], MT_FORMAT_COMMANDS, (*row)[2]);
    }
    expect_outcome("f", "[\"a $SLURM_ARRAY_TASK_ID\"]", MT_FORMAT_JSON, "is set by a Slurm array");
}

TEST(other_text_is_not_taken_for_commands) {
    static const char *const table[][3] = {
        {"f", "#!/bin/sh\na", "f:1: not a list of commands: this is a script"},
        {"f", "a\nif b; then\nc\nfi", "f:2: not a list of commands: an if, a loop"},
        {"f", "f() {\na\n}", "f:1: not a list of commands: an if, a loop"},
        {"f", "f()\n{\na\n}", "f:2: not a list of commands: an if, a loop"},
        {"f", "a\ndone", "what an earlier one began"},
        {"f", "a \\ \nb", "a space follows the backslash"},
        {"f", "```json\n[\"a\"]\n```", "f:1: ``` is a Markdown fence"},
        {"f.json", "Here it is:\n\n```\n[]\n```", "f.json:3: ``` is a Markdown fence"},
        {"f", "a && # then\nb", "ends in |, && or ||"},
        {"f", "a > b &  # why\nwait", "f:1: the line ends in &, which hides"},
        {"f", "a 'b\nc'", "a quote is not closed"},
        {"f", "a $(b\nc)", "a bracket is not closed"},
        {"f", "cat <<E\na\nE", "a here-document"},
        {"f", "cd out\nrm *", "only prepares for later ones"},
        {"f", "A=\"b c\" # why\na", "only prepares for later ones"},
        {"f", "tasks:\n- a", "looks like YAML"},
        {"f", "\"tasks\": [\"a\"]}", "a piece of JSON"},
        {"f", "echo\u00a0z", "a no-break space"},
        {"f", "\033[32mecho", "colour codes"},
        {"f.swf", "\n", "the file is empty"},
        {"f", "name,size\na,1", "items_from"},
        {"f", "\177ELF\2", "the file is binary"},
        {"f", "caf\xe9", "not saved as UTF-8"},
        {"f", "# a\n\n", "the file is empty"},
        {"f", "{\"tasks\": [\n\"a\"", "bad JSON"},
        {"f.py", "print(1)", "a .py file is not a format"},
        {"f.JSON", "a", "bad JSON"},
        {"f.jsonl", "a", "bad JSON"},
        {"f.xml", "a", "error: f.xml:1"},
        {"f.dag", "JOB a a.sub", "DAGMan"},
        {"f.csv", "a", "items_from"},
        {"f.swf", "a", "field 1"}};
    EACH_ROW (row, table)
        expect_outcome((*row)[0], (*row)[1], MT_FORMAT_BY_CONTENT, (*row)[2]);
    expect_outcome("f.csv", "#!/bin/sh\ncd a", MT_FORMAT_COMMANDS, "[\n    \"cd a\"\n  ]");
}

TEST(json_lines_take_comments_commas_and_long_objects) {
    static const char *const table[][2] = {
        {"# a\r\n{\"id\": 1},\r\n\r\n// b\n{\n\"id\": \"b\", \"after\": 1,\n}",
         "{\"id\": \"b\", \"after\": [\"1\"]}"},
        {"{}\n\n{\"cpus\": 0}", "f:3: task.cpus: must be"},
        {"{}\n{}\necho", "f:3:1: bad JSON: expected an object"},
        {"{}\n{\"id\": 1", "f:2:9: bad JSON: the file ends too early"}};
    EACH_ROW (row, table)
        expect_outcome("f", (*row)[0], MT_FORMAT_BY_CONTENT, (*row)[1]);
}

TEST(dag_records_are_read_or_refused_with_their_line) {
    static const char *const table[][2] = {
        {" TASK\ta -c 1.1 -m 99.1 -t 3 -p -4 -f A=b=c -F d=e x -c 5 \r\n",
         "[\"x\", \"-c\", \"5\"], \"pipe_forward\": {\"A\": \"b=c\"}, \"file_forward\": {\"d\": "
         "\"e\"}, \"pmc\": true, \"cpus\": 2, \"memory\": \"104857600B\", \"priority\": -4, "
         "\"retries\": 2}"},
        {"TASK a --request-cpus=3 --request-memory 1 --tries 2 -p7 --pipe-forward A=b "
         "--file-forward 'c d=e' x",
         "{\"c d\": \"e\"}, \"pmc\": true, \"cpus\": 3, \"memory\": \"1048576B\", \"priority\": 7"},
        {"TASK a x \"b \\\"c\\\"\" '\\n' \\n {id}",
         "\"b \\\"c\\\"\", \"\\\\n\", \"n\", \"{{id}}\"]"},
        {"EDGE a b\nEDGE a b\nTASK b x\nTASK a x", "\"after\": [\"a\"]}"},
        {"TASK a x\nTASK a y", "f:2: duplicate id \"a\", first used on line 1"},
        {"TASK one x\n\nEDGE one oen", "f:3: EDGE: unknown task \"oen\"; did you mean \"one\"?"},
        {"TASK a x\nEDGE a a", "dependency cycle"},
        {"TASK a x\nEDGE a a a", "f:2: expected EDGE PARENT CHILD"},
        {"TASK a x\nrun", "f:2: expected TASK or EDGE"},
        {"TASK a 'x", "f:1: a quote is not closed"},
        {"TASK a x\u00a0y", "f:1: the line holds a no-break space"},
        {"TASK a -c 2", "names no program"},
        {"TASK a -c", "-c needs a value"},
        {"TASK a -m -10.0 x", "f:1: task \"a\": -m: must be from 0"},
        {"TASK a -m 1,5 x", "is not a number"},
        {"TASK a -t 1.5 x", "-t: must be a whole number"},
        {"TASK a --treis 2 x", "did you mean \"--tries\"?"},
        {"TASK a -f A x", "expected VAR=FILE"},
        {"TASK a -f A=b -f A=c x", "\"A\" is forwarded twice"}};
    EACH_ROW (row, table)
        expect_outcome("f", (*row)[0], MT_FORMAT_BY_CONTENT, (*row)[1]);
}

TEST(a_table_reads_the_same_however_it_was_saved) {
    static const char *const table[][2] = {
        {"a b,n\nx,1\ny,2", "<x,1|1|x><y,2|2|y>"},
        {"\xef\xbb\xbf\r\n\"A_B\" , N,\r\n\"x\", 1,\r\n,,\r\n", "|1|x>"},
        {"sep=;\nn;a b\n1,5;\"x;\"\"\"", "<1,5;\"x;\"\"\"|1,5|x;\">"},
        {"c,d\tn\ta b\n\t1\tx, y", "<\t1\tx, y|1|x, y>"},
        {"Samples, 2024\n\nn;a b\n1;x", "rows:3: the rows above this header are left out\n<1;x|"},
        {"#n\ta b\n1\tx", "|1|x>"},
        {"n,a b\n1,x\nTotal,5", "rows:3: a row of totals becomes a task too"},
        {"n,a b\nx,1.5\ny,2\nTotal,3.5", "rows:4: a row of totals is not a task"},
        {"```csv\nn,a b\n1,x\n```", "rows:1: ``` is a Markdown fence"},
        {"n,a b\n(s),\n1,x", "rows:2: the column \"a b\" is empty"},
        {"n,a b\n#1,x", "rows:2: a row that starts with # becomes a task too"},
        {"n\u00a0,\"a\r\nb\"\r\n1,\"x\r\ny\"\r\n", "|1|x\ny>"},
        {"n\ta b\n\"1\"\"\"\t\"x\" y", "|1\"|\"x\" y>"},
        {"n,a b\n", "warning: rows holds no items"},
        {"n,a c\n", "items_from: rows:1: unknown column \"a b\"; did you mean \"a c\"?"},
        {"left,right\n", "unknown column \"n\"; the header has: left, right"},
        {"n,kind\n1,a b\nn,a b\n", "rows:1: unknown column \"a b\"; the header has: n, kind"},
        {",x,y\n0,n,a b\n1,2,3\n", "rows:1: unknown column \"n\""},
        {"# By me, today, here\nn,a b\n1,x", "|1|x>"},
        {"n,a b,n\n", "has 2 columns \"n\""},
        {"n,a b\n1,x\n2", "rows:3: the header has 2 fields, but this row has 1"},
        {"n,a b\n1,5,x", "but this row has 3; put quotes"},
        {"n,a b\n1,x\nn,a b", "rows:3: the row repeats the header"},
        {"n,a b\n1,caf\xe9", "rows:2: field 2 is not UTF-8"},
        {"n,a b\n1,\"x", "rows:2: a quote is never closed"},
        {"\n", "a table needs a header"}};
    EACH_ROW (row, table) {
        write_text("rows", (*row)[0]);
        expect_outcome("f", "[{\"items_from\": \"rows\", \"command\": \"{item.n} {item.a b}\"}]",
                       MT_FORMAT_JSON, (*row)[1]);
    }
}

TEST(a_header_is_expected_where_the_task_or_the_name_says_so) {
    static const char *const table[][2] = {
        {"[{'items_from':'r.csv'}]", "to make it a task too\n<a, b>"},
        {"[{'items_from':'r.csv','header':false,'command':'{item.x}'}]", "from\"\n<name><a, b>"},
        {"[{'items_from':'r.txt','command':'{{item.x}}'}]", "<name><a, b>"},
        {"[{'items_from':'r.txt','command':'{item.name}'}]", "<a, b|a, b>"},
        {"[{'items_from':'titled','command':'{item.name}'}]", "are left out\n<a,1|a>"},
        {"[{'items':['a'],'command':'{item.name}'}]", "f:1: {item.COLUMN} stays as it is"},
        {"[{'items_from':'spaced'}]", "spaced:2: the spaces at the end of the line are part"},
        {"[{'items_from':'latin'}]", "latin:1: the line is not UTF-8"},
        {"[{'header':true}]", "\"header\" needs \"items_from\""},
        {"[{'procs':2,'pipe_forward':{'A':'b'}}]", "from a single process"}};
    write_text("spaced", "a\nb \n");
    write_text("titled", "Name,\nname,n\na,1\n");
    write_text("latin", "caf\xe9");
    write_text("r.csv", "name\na, b\n");
    write_text("r.txt", "name\na, b\n");
    EACH_ROW (row, table) {
        char *jobs = with_double_quotes((*row)[0]);
        expect_outcome("f", jobs, MT_FORMAT_JSON, (*row)[1]);
        free(jobs);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_that_stand_alone_are_taken),
        cmocka_unit_test(backslashes_and_disbatch_affixes_make_one_command),
        cmocka_unit_test(what_other_launchers_read_is_refused_by_name),
        cmocka_unit_test(other_text_is_not_taken_for_commands),
        cmocka_unit_test(json_lines_take_comments_commas_and_long_objects),
        cmocka_unit_test(dag_records_are_read_or_refused_with_their_line),
        cmocka_unit_test(a_table_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_header_is_expected_where_the_task_or_the_name_says_so),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
