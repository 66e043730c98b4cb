/* From the text of a job file to a linked workload, or to an error that says where and why. */
#include "formats/formats.h"
#include "model/command.h"
#include "model/encoding.h"
#include "model/identity.h"
#include "support.h"

TEST(arrays_map_between_numbers_and_positions) {
    static const char *const table[][2] = {{"7", "7 "},
                                           {"0-20:5,99", "0 5 10 15 20 99 "},
                                           {" 8 , 1 - 3", "1 2 3 8 "},
                                           {"1-6:4,6", "1 5 6 "},
                                           {"1-5:2,2-4:2", "1 2 3 4 5 "}};
    EACH_ROW (row, table) {
        struct mt_error error;
        struct mt_array *array = mt_array_of_ranges((*row)[0], &error);
        expect(array, "%s", error.text);
        mt_buf numbers = {0};
        uint32_t found = 0;
        for (int64_t number = 0; number < 120; number++) {
            uint32_t position = mt_array_position(array, number);
            if (position == MT_NONE)
                continue;
            assert_int_equal(position, found++);
            mt_buf_printf(&numbers, "%d ", (int)mt_array_number(array, position));
        }
        assert_int_equal(array->count, found);
        assert_string_equal(mt_buf_text(&numbers), (*row)[1]);
        MT_RELEASE(numbers);
        mt_array_destroy(array);
    }
}

static void expect_refused(const char *jobs, const char *message) {
    struct mt_error error;
    struct mt_workload *workload = parse_jobs(jobs, &error);
    expect(!workload || !mt_workload_resolve(workload, &error), "accepted %s", jobs);
    expect_part(error.text, message);
    mt_workload_destroy(workload);
}

TEST(errors_name_file_line_key_and_cause) {
    static const char *const table[][2] = {
        {"[\n{]", "jobs.json:2:2: bad JSON"},
        {"5", "jobs.json:1: expected a list of tasks"},
        {"{'tasks':\n{}}", "jobs.json:2: tasks: must be a list"},
        {"{\n'task':[]}", "jobs.json:2: unknown key \"task\"; did you mean \"tasks\"?"},
        {"{'command':'x'}", "it belongs in a task"},
        {"{'tasks':[],\n'tasks':[]}", "jobs.json:2: duplicate key \"tasks\""},
        {"['a',\n{'id':'b',\n'comand':'x'}]",
         "jobs.json:3: tasks[1]: unknown key \"comand\"; did you mean \"command\"?"},
        {"[{'timeout':1}]", "did you mean \"time_limit\"?"},
        {"[{'shell':['bash'],'command':'a'}]", "lacks \"-c\""},
        {"[{'shell':['python3','-c'],'items':[1],'command':'f({item})'}]",
         "read the variable $MTSCHED_ITEM"},
        {"[{'items':[1,'a b'],'command':'(( {item} ))'}]",
         "tasks[0]: \"a b\", a value of {item}, is not a whole number"},
        {"[{'id':'a','command':'let {id}'}]", "\"a\", a value of {id}, is not"},
        {"[{'array':'1-3','command':'echo {1..{item}}'}]", "use seq"},
        {"[{'ID':1}]", "did you mean \"id\"?"},
        {"[{'cpus':1,\n'cpus':2}]", "jobs.json:2: tasks[0]: duplicate key \"cpus\""},
        {"[{\n\n'cpus':0}]", "jobs.json:3: tasks[0].cpus: must be a whole number from 1"},
        {"[{'cpus':1.5}]", "not \"1.5\""},
        {"[{'cpus':1e999}]", "too large"},
        {"[{'gpus':1.5}]", "tasks[0].gpus: must be a count"},
        {"[{'memory':'lots'}]", "tasks[0].memory: \"lots\" is not a size"},
        {"[{'time_limit':'1:30'}]", "tasks[0].time_limit: \"1:30\" is ambiguous"},
        {"[{'estimate':{'h':true}}]", "tasks[0].estimate: h: must be text or a number"},
        {"[{'env':{'A':1,'A':2}}]", "tasks[0].env: duplicate key \"A\""},
        {"[{'env':{'A=B':1}}]", "cannot be the name of a variable"},
        {"[{'resources':{'gpus':1}}]", "a key of the task itself"},
        {"[{'preempt':'yes'}]", "must be never, suspend or checkpoint"},
        {"[['a']]", "tasks[0]: a task must be an object or a command string, not a list"},
        {"[{'command':['a'],'shell':['sh','-c']}]", "a list is run without a shell"},
        {"[{'command':[]}]", "tasks[0].command: cannot be empty"},
        {"[{'command':['a',null]}]", "entry 2 must be text or a number, not null"},
        {"['echo {item}']", "{item} needs \"array\""},
        {"[{'id':''}]", "an id cannot be empty"},
        {"[{'id':'a\\n'}]", "control character"},
        {"[{'nodes':2,\n'cpus':2}]",
         "jobs.json:2: tasks[0]: \"cpus\" cannot be used with \"nodes\""},
        {"[{'call':['l','f'],'cwd':'x'}]", "\"cwd\" cannot be used with \"call\""},
        {"[{'array':'1','items':[]}]", "one source of elements"},
        {"[{'max_parallel':2}]", "\"max_parallel\" needs \"array\""},
        {"[{'array':'5-1'}]", "runs backwards"},
        {"[{'array':'1-5:0'}]", "at least 1"},
        {"[{'array':'1-5,3'}]", "3 occurs twice"},
        {"[{'array':'1-5%2'}]", "max_parallel"},
        {"[{'array':'1,'}]", "expected numbers and ranges"},
        {"[{'array':'0-99999999999999999999'}]", "at most 15 digits"},
        {"[{'array':'1-600000000'},{'array':'1-600000000'}]", "more tasks than the limit"},
        {"[{'items_from':'absent.txt'}]", "tasks[0].items_from: absent.txt: No such file"},
        {"{'tasks':[],'defaults':{\n'retries':-1}}", "jobs.json:2: defaults.retries: must be"},
        {"{'tasks':[],'defaults':{'id':'a'}}", "cannot have a default"},
        {"[{'id':'a'},\n{'id':'a'}]", "jobs.json:2: duplicate id \"a\", first used on line 1"},
        {"[{'id':2},'x']", "named by its position"},
        {"[{'id':'a.2'},{'id':'a','array':'1-2'}]", "also an element of the array"},
        {"[{'id':'prepare'},\n{'id':'b','after':['prepaer']}]",
         "jobs.json:2: task \"b\": after: unknown task \"prepaer\"; did you mean \"prepare\"?"},
        {"[{'id':'a','array':'1-2'},{'after_any':'a.3'}]", "the array has no such element"},
        {"[{'after':[{'bytes':1}]}]", "lacks its \"id\""},
        {"[{'id':'a'},{'array':'1','after_each':'a'}]", "\"a\" is not an array"},
        {"[{'id':'a','array':'1'},{'after_each':'a'}]", "only an array can have it"},
        {"[{'id':'a','array':'1'},{'array':'1-2','after_each':'a'}]", "\"a\" has no element 2"},
        {"[{'id':'a','after':'a'}]", "cycle, each waiting for the next: a -> a"},
        {"[{'after':'a'},\n{'id':'a','after':'b'},{'id':'b','after_any':'a'}]",
         "jobs.json:2: dependency cycle, each waiting for the next: a -> b -> a"},
    };
    EACH_ROW (row, table)
        expect_refused((*row)[0], (*row)[1]);
}

TEST(only_running_needs_a_command) {
    char text[] = "[{}]";
    struct mt_error error;
    assert_null(
        mt_workload_parse("j", text, &(struct mt_read_options){.needs_commands = true}, &error));
    assert_string_equal(error.text, "j:1: tasks[0]: the task has no \"command\" or \"call\"");
}

TEST(a_long_chain_needs_no_stack) {
    enum { LENGTH = 200000 };
    for (int is_cycle = 0; is_cycle < 2; is_cycle++) {
        struct mt_workload *workload = mt_workload_create("chain");
        struct mt_draft draft = mt_draft_default();
        struct mt_error error;
        for (int position = 1; position <= LENGTH; position++) {
            char next[16];
            snprintf(next, sizeof next, "%d", position % LENGTH + 1);
            if (position < LENGTH || is_cycle)
                mt_workload_add_edge(workload, MT_AFTER, next, 0);
            assert_true(mt_workload_add(workload, &draft, &error));
        }
        assert_int_equal(mt_workload_resolve(workload, &error), !is_cycle);
        if (is_cycle)
            expect_part(error.text, "12 -> (199988 more) -> 1");
        for (uint32_t i = 0; !is_cycle && i < LENGTH; i++)
            assert_int_equal(workload->order.at[i], LENGTH - 1 - i);
        mt_workload_destroy(workload);
    }
}

static struct mt_command command_of(const struct mt_def *def) {
    return mt_command_decode(mt_reader_of(def->command, def->command_size));
}

#define expect_words(words, text)                                                                  \
    expect((words).size == sizeof(text) && memcmp((words).at, text, sizeof(text)) == 0, #words)

TEST(defaults_apply_where_they_can) {
    struct mt_workload *workload = linked_jobs(
        "{'$schema':1,'name':'demo','tasks':['echo',"
        "{'_note':[],'command':['x',2],'time_limit':null,'env':{'B':2},'resources':{'a':0,'b':3}},"
        "{'call':['l.so','f'],'nodes':2},{'array':'1-100000000','command':'x'}],"
        "'defaults':{'cpus':4,'time_limit':'10m','env':{'A':1},'resources':{'a':1},'max_parallel':"
        "5}}");
    const struct mt_def *defs = workload->defs.at;
    assert_string_equal(workload->name, "demo");
    assert_string_equal(defs[1].id, "2");
    assert_int_equal(mt_def_shape(workload, &defs[0])->cpus, 4);
    assert_int_equal(defs[0].terms->time_limit_us, 600 * MT_SECOND_US);
    assert_int_equal(defs[0].terms->max_parallel, 0);
    assert_int_equal(defs[0].terms->crash_limit, 5);
    assert_int_equal(command_of(&defs[0]).kind, MT_COMMAND_SHELL);
    assert_int_equal(defs[1].terms->time_limit_us, 0);
    expect_words(command_of(&defs[1]).args, "x\0002");
    expect_words(command_of(&defs[1]).env, "A=1\0B=2");
    assert_int_equal(mt_def_shape(workload, &defs[1])->need_count, 1);
    assert_int_equal(mt_def_shape(workload, &defs[1])->needs[0].amount, 3);
    assert_int_equal(mt_def_shape(workload, &defs[2])->cpus, 1);
    assert_int_equal(command_of(&defs[2]).env.size, 0);
    assert_int_equal(defs[3].terms->max_parallel, 5);
    assert_int_equal(task_named(workload, "4.100000000"), 100000002);
    mt_workload_destroy(workload);
}

TEST(shell_and_background_survive_a_submission) {
    struct mt_workload *written =
        linked_jobs("{'defaults':{'shell':['sh','-c'],'background':'kill','preempt':'checkpoint'},"
                    "'tasks':['a',{'command':['b'],'background':null}]}");
    struct mt_workload *read = mt_workload_create("jobs.json");
    mt_buf encoded = {0};
    struct mt_error error;
    mt_workload_encode(&encoded, written);
    assert_true(mt_workload_decode(read, mt_reader_of(encoded.at, encoded.count), NULL, &error));
    expect_words(command_of(&read->defs.at[0]).shell, "sh\0-c");
    assert_int_equal(read->defs.at[0].terms->background, MT_BACKGROUND_KILL);
    assert_int_equal(read->defs.at[0].terms->preempt, MT_PREEMPT_CHECKPOINT);
    assert_int_equal(command_of(&read->defs.at[1]).shell.size, 0);
    assert_int_equal(read->defs.at[1].terms->background, MT_BACKGROUND_FAIL);
    MT_RELEASE(encoded);
    mt_workload_destroy(written);
    mt_workload_destroy(read);
}

TEST(items_come_from_the_non_blank_lines_of_a_file) {
    write_text("items.txt", "\xef\xbb\xbf one \r\n\r\n \t\n# two");
    struct mt_workload *workload =
        linked_jobs("[{'items':[]},{'id':'a','items_from':'items.txt'},{'items':[]},{}]");
    const struct mt_array *array = workload->defs.at[1].array;
    assert_int_equal(array->count, 2);
    assert_string_equal(array->items.at[0], " one ");
    assert_string_equal(array->items.at[1], "# two");
    assert_int_equal(mt_workload_def_of(workload, 0), 1);
    assert_int_equal(mt_workload_def_of(workload, 2), 3);
    mt_workload_destroy(workload);
}

/* Returns the content by which a run would know the task. */
static uint64_t content_of(const char *jobs, enum mt_format format) {
    struct mt_error error;
    char *text = format == MT_FORMAT_JSON ? with_double_quotes(jobs) : mt_strdup(jobs);
    struct mt_workload *workload =
        mt_workload_parse("jobs", text, &(struct mt_read_options){.format = format}, &error);
    expect(workload, "%s", error.text);
    uint64_t content = mt_def_content(workload, &workload->defs.at[0]);
    mt_workload_destroy(workload);
    free(text);
    return content;
}

TEST(a_task_is_known_by_what_was_written) {
    uint64_t plain = content_of("['echo {id}']", MT_FORMAT_JSON);
    assert_int_equal(
        plain,
        content_of("[{'command':'echo {id}','pmc':false,'env':{},'cpus':2,'visible_gpus':'task'}]",
                   MT_FORMAT_JSON));
    assert_int_not_equal(plain, content_of("[{'command':'echo {id}','pmc':true}]", MT_FORMAT_JSON));
    /* This is the string that the first is rewritten to. */
    assert_int_not_equal(plain, content_of("echo \"${MTSCHED_TASK_ID}\"", MT_FORMAT_COMMANDS));
    assert_int_equal(content_of("echo {id}", MT_FORMAT_COMMANDS),
                     content_of("['echo {{id}}']", MT_FORMAT_JSON));
    /* Identity looks only at the command, the elements and the edges. */
    EACH_ROW (key, mt_job_keys)
        assert_true(key->draft_size == 0 || !(key->flags & MT_IS_WORK));
}

TEST(a_key_without_a_member_of_its_own_stays_in_a_command) {
    mt_buf fields = {0}, encoded = {0};
    mt_put_number_field(&fields, MT_KEY_HEADER, -5);
    mt_put_text_field(&fields, MT_KEY_ITEMS_FROM, "text");
    mt_command_encode(&encoded,
                      &(struct mt_command){.fields = mt_reader_of(fields.at, fields.count)});
    struct mt_command command = mt_command_decode(mt_reader_of(encoded.at, encoded.count));
    assert_int_equal(mt_command_number(&command, MT_KEY_HEADER, 0), -5);
    assert_int_equal(mt_command_number(&command, MT_KEY_PMC, 7), 7);
    assert_string_equal(mt_command_words(&command, MT_KEY_ITEMS_FROM).at, "text");
    assert_null(mt_command_words(&command, MT_KEY_CWD).at);
    MT_RELEASE(fields);
    MT_RELEASE(encoded);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_task_is_known_by_what_was_written),
        cmocka_unit_test(a_key_without_a_member_of_its_own_stays_in_a_command),
        cmocka_unit_test(arrays_map_between_numbers_and_positions),
        cmocka_unit_test(errors_name_file_line_key_and_cause),
        cmocka_unit_test(only_running_needs_a_command),
        cmocka_unit_test(a_long_chain_needs_no_stack),
        cmocka_unit_test(defaults_apply_where_they_can),
        cmocka_unit_test(shell_and_background_survive_a_submission),
        cmocka_unit_test(items_come_from_the_non_blank_lines_of_a_file),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
