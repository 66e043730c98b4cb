/* The imported formats and the cluster file. Inputs and expected texts are written with ' for ". */
#include "formats/cluster.h"
#include "formats/formats.h"
#include "formats/job_writer.h"
#include "support.h"

#define TRACE "job_id,num_gpu,submit_time,iterations,iteration_time\n"
#define OLDER(tasks) "{'workflow':{'tasks':[" tasks "]}}"

/* The warnings and the job file, or else the error. */
static char *outcome(const char *input, const struct mt_read_options *options) {
    char *text = with_double_quotes(input), *result;
    size_t size;
    struct mt_error error;
    struct mt_workload *workload = mt_workload_parse("f", text, options, &error);
    FILE *stream = open_memstream(&result, &size);
    expect(stream, "no stream");
    if (workload && mt_workload_resolve(workload, &error)) {
        MT_EACH (warning, workload->warnings)
            fprintf(stream, "warning: %s\n", *warning);
        mt_job_file_write(stream, workload, (struct mt_words){0});
    } else {
        fprintf(stream, "error: %s", error.text);
    }
    fclose(stream);
    mt_workload_destroy(workload);
    free(text);
    return result;
}

static void expect_outcome(const char *input, struct mt_read_options options, const char *part) {
    char *result = outcome(input, &options), *wanted = with_double_quotes(part);
    expect_part(result, wanted);
    free(result);
    free(wanted);
}

#define EXPECT_OUTCOMES(table)                                                                     \
    EACH_ROW (row, table)                                                                          \
    expect_outcome((*row)[0], (struct mt_read_options){0}, (*row)[1])

TEST(formats_are_recognised_by_content) {
    static const struct {
        const char *text;
        enum mt_format format;
    } table[] = {{"\n <adag/>", MT_FORMAT_DAX},
                 {"{'workflow' : {}}", MT_FORMAT_WFFORMAT},
                 {"{'name':'tasks','workflow':{}}", MT_FORMAT_WFFORMAT},
                 {"// a 5' disk [\n{/* { */'workflow':{}}", MT_FORMAT_WFFORMAT},
                 {"{/* 'workflow': 1 */'tasks':[]}", MT_FORMAT_JSON},
                 {"{'name':'workflow','defaults':{'workflow':1},'tasks':[]}", MT_FORMAT_JSON},
                 {"['echo num_gpu']", MT_FORMAT_JSON},
                 {"# why\n[]", MT_FORMAT_JSON},
                 {"{ tasks: [] }", MT_FORMAT_JSON},
                 {"// why\ntasks", MT_FORMAT_JSON},
                 {"{'id':'a'}\n{'id':'b'}", MT_FORMAT_JSON_LINES},
                 {"{'command':'true'}", MT_FORMAT_JSON_LINES},
                 {"'echo a'\r\n{'id':'b'}", MT_FORMAT_JSON_LINES},
                 {"'my program' a", MT_FORMAT_COMMANDS},
                 {"/bin/echo a", MT_FORMAT_COMMANDS},
                 {"[ -e 'a' ] || touch a", MT_FORMAT_COMMANDS},
                 {"{ a; b; } > log", MT_FORMAT_COMMANDS},
                 {"train --num_gpu 4,8; num_gpu=2 train", MT_FORMAT_COMMANDS},
                 {"task build", MT_FORMAT_COMMANDS},
                 {"# why\nTASK a true", MT_FORMAT_DAG},
                 {"TSAK a true\nEDGE a b", MT_FORMAT_DAG},
                 {TRACE, MT_FORMAT_GPU_TRACE},
                 {";;\nJob Id;Num GPU", MT_FORMAT_GPU_TRACE},
                 {"; Version: 2.2\n", MT_FORMAT_SWF},
                 {"  1 0 -1 5.5\r\n", MT_FORMAT_SWF}};
    EACH_ROW (row, table) {
        char *text = with_double_quotes(row->text);
        expect(mt_format_of("f", text) == row->format, "%s", text);
        free(text);
    }
}

TEST(a_null_name_is_no_name) {
    expect_outcome("{'name':null,'tasks':[]}", (struct mt_read_options){0}, "'name': ''");
}

TEST(dax_quirks_are_taken) {
    static const char *const table[][2] = {
        {"<adag jobCount='9'><child ref='b'><parent ref='a'/><parent ref='a'/></child>"
         "<job id='b' name='x' runtime='0'/><job id='a' name='x' runtime='2'/></adag>",
         "{'id': 'b', 'category': 'x', 'estimate': 0, 'after': ['a']},\n"
         "    {'id': 'a', 'category': 'x', 'estimate': 2}"},
        {"<d:adag xmlns:d='urn:x'><d:job id='a&amp;b' runtime='1'/></d:adag>", "'id': 'a&b'"},
        /* Each distinct file counts once, at the size that its parent states. */
        {"<adag><job id='a'><uses file='f' link='output' size='5000000000'/>"
         "<uses file='f' link='output' size='5000000000'/><uses file='g' link='output' size='3'/>"
         "<uses file='unread' link='output' size='100'/></job>"
         "<job id='b'><uses file='f' link='output' size='7'/></job>"
         "<job id='c'><uses file='f' link='input' size='1'/><uses name='g' link='input'/></job>"
         "<child ref='c'><parent ref='a'/><parent ref='b'/></child></adag>",
         "'after': [{'id': 'a', 'bytes': 5000000003}, {'id': 'b', 'bytes': 7}]"},
        {"<adag><job id='a'><uses file='f' link='output' size='1'/></job>"
         "<job id='b'><uses file='f' link='input'/></job></adag>",
         "{'id': 'b'}"},
        {"<adag><job id='a'><profile namespace='pegasus' "
         "key='runtime'>\n2.5\n</profile></job></adag>",
         "{'id': 'a', 'estimate': 2.5}"},
        {"<adag><job id='a' runtime='-1'/></adag>", "{'id': 'a', 'estimate': 0}"},
        {"<adag><job id='a' runtime='-1'><uses file='f' link='output' size='-1'/></job></adag>",
         "warning: f: negative runtimes and sizes count as 0; there are 2"},
        {"<adag><job id='a'/></adag>", "warning: f: 1 task without a runtime"}};
    EXPECT_OUTCOMES(table);
}

TEST(a_task_may_have_a_thousand_parents) {
    mt_buf text = {0};
    mt_buf_add_text(&text, "<adag><job id='end'/>");
    for (int i = 0; i < 1000; i++)
        mt_buf_printf(&text, "<job id='%d'/><child ref='end'><parent ref='%d'/></child>", i, i);
    mt_buf_add_text(&text, "</adag>");
    expect_outcome(mt_buf_text(&text), (struct mt_read_options){0}, "'998', '999']");
    MT_RELEASE(text);
}

TEST(wfformat_joins_by_id_or_by_name) {
    static const char *const table[][2] = {
        {"{'workflow':{'execution':{'tasks':[{'id':'b','runtimeInSeconds':2},"
         "{'id':'a','runtimeInSeconds':1}]},'specification':{'tasks':["
         "{'id':'a','name':'x','children':['b'],'outputFiles':['f']},"
         "{'id':'b','name':'x','parents':['a'],'inputFiles':['f']}],"
         "'files':[{'id':'f','sizeInBytes':9}]}}}",
         "'estimate': 1},\n"
         "    {'id': 'b', 'category': 'x', 'estimate': 2, 'after': [{'id': 'a', 'bytes': 9}]}"},
        {OLDER("{'name':'b','id':'1','parents':['a'],'files':[{'name':'f','link':'input'}]},"
               "{'name':'a','id':'2','files':[{'name':'f','link':'output','sizeInBytes':9}]}"),
         "{'id': 'b', 'after': [{'id': 'a', 'bytes': 9}]}"},
        {"{'workflow':{'jobs':[{'name':'a','runtime':1.5}]}}", "{'id': 'a', 'estimate': 1.5}"}};
    EXPECT_OUTCOMES(table);
}

TEST(recorded_requests_count_only_when_asked_for) {
    const char *tasks = OLDER("{'name':'a','cores':2.5,'memory':4}");
    struct mt_read_options keeping = {.keeps_requests = true};
    expect_outcome(tasks, (struct mt_read_options){0}, "{'id': 'a'}");
    expect_outcome(tasks, keeping, "{'id': 'a', 'cpus': 3, 'memory': '4000B'}");
    expect_outcome("<adag><job id='a' cores='2'/></adag>", keeping, "{'id': 'a', 'cpus': 2}");
}

TEST(a_trace_reads_the_same_however_it_was_saved) {
    static const char *const table[] = {
        "job_id,num_gpu,submit_time,iterations,model_name,iteration_time\n7,2,1500,2000,a2c,0.5",
        "priority,iteration_time,duration,model_name,iterations,submit_time,num_gpu,job_id\r\n"
        "9, 0.5 ,1,'a2c',2000,1500,2,7,\r\n,,,\r\n",
        "My jobs\n\nJob Id;Num GPU;Submit Time;Iterations;Model Name;Iteration Time\n"
        "7;2;1500;2000;A2C;0,5\n"};
    EACH_ROW (row, table)
        expect_outcome(
            *row, (struct mt_read_options){0},
            "[\n    {'id': '7', 'cpus': 2, 'gpus': 2, 'estimate': 1.015, 'submit_at': 1.5, "
            "'restart_overhead': 39, 'preempt': 'checkpoint'}\n  ]");
}

TEST(a_traced_job_wider_than_a_host_takes_whole_hosts) {
    expect_outcome(TRACE "a,12,0,0,0", (struct mt_read_options){.host_gpus = 8},
                   "'hosts': 2, 'gpus': 8, 'estimate': 0, 'restart_overhead': 10");
}

TEST(swf_keeps_the_run_time_apart_from_the_estimate) {
    static const char *const table[][2] = {
        {"1 10 99 100 4 -1 -1 8 600",
         "{'id': '1', 'nodes': 4, 'estimate': 600, 'duration': 100, 'submit_at': 10}"},
        {";\n2\t0 0 0 -1 -1 -1 8 -1 0 0", "{'id': '2', 'nodes': 8, 'duration': 0}"},
        {"Job Number\tSubmit Time\n1 1356998400 0 -1 1 0 0 1 -1\n2 1356998410 0 5 1 0 0 1 -1",
         "'duration': 5, 'submit_at': 10}"},
        {"; Version: 2.2\njob submit\n1 7 0 5 1 0 0 1 -1", "'duration': 5, 'submit_at': 7}"},
        {TRACE "a,1,1700000000000,0,0\nb,1,1700000002000,0,0", "'estimate': 0, 'submit_at': 2,"},
        {"1 0 0 -1 1 0 0 1 1\n2 0 0 1 -1 0 0 -1 1", "warning: f: left out 2 records"}};
    EXPECT_OUTCOMES(table);
}

TEST(errors_name_file_line_and_cause) {
    static const char *const table[][2] = {
        {"<adag>\n<job id='a'>\n</adag>", "error: f:3:3: bad XML: mismatched tag"},
        {"\n<html/>", "error: f:2: not a DAX file"},
        {"<adag>\n<job/></adag>", "error: f:2: <job> has no id"},
        {"<adag>\n<job id='a' runtime='x'/></adag>", "error: f:2: runtime: 'x' is not a number"},
        {"<adag>\n<job id='a' runtime='1e99'/></adag>", "error: f:2: "},
        {"<adag><job id='a'/>\n<job id='a'/></adag>",
         "error: f:2: duplicate id 'a', first used on line 1"},
        {"<adag><job id='a'/><child ref='a'>\n<parent ref='z'/></child></adag>",
         "error: f:2: unknown task 'z'"},
        {"<adag><job id='a'/><child ref='a'><parent ref='a'/></child></adag>", "cycle"},
        {"{'workflow':\n[1]}", "error: f:2: not WfFormat"},
        {"{'workflow':\n'x'}", "error: f:2: not WfFormat"},
        {"{'workflow':{'tasks':\n{}}}", "error: f:2: expected a list"},
        {"{'workflow':\n{]", "error: f:2:2: bad JSON"},
        {OLDER("\n{'id':'a'}"), "error: f:2: an entry has no 'name'"},
        {OLDER("\n{'name':'a','parents':['z']}"), "error: f:2: unknown task 'z'"},
        {OLDER("\n{'name':'a','files':'f'}"), "error: f:2: files: must be a list"},
        {"title\nnum_gpu,submit_time\n", "error: f:2: the header has no column 'iterations'"},
        {"gpus,iteration_time\n", "error: f:1: the header has no column 'num_gpu'"},
        {TRACE "\xe9,1,0,1,1", "error: f:2: job_id: is not UTF-8"},
        {TRACE "a,0,0,1,1", "error: f:2: num_gpu: must be a whole number"},
        {TRACE "a,1,-5,1,1", "error: f:2: submit_time: cannot be negative"},
        {TRACE "a,1,0,1", "error: f:2: iteration_time: '' is not a number"},
        {TRACE "a,1,0,1,1,5", "error: f:2: 6 fields, but the header has 5"},
        {TRACE "'a,1,0,1,1", "error: f:2: a quote is never closed"},
        {TRACE "a,1,0,1,1\nTotal,1,0,1,1", "error: f:3: a row of totals"},
        {"num_gpu;submit_time;iterations;iteration_time\n1;0;2,000;1",
         "error: f:2: iterations: '2,000' is unclear"},
        {"num_gpu;submit_time;iterations;iteration_time\n1;0,125;2.000;1",
         "error: f:2: iterations: '2.000' is unclear"},
        {";\n1 2 3", "error: f:2: a record has 18 fields"},
        {";\n1 0 0 x 1 0 0 1 1", "error: f:2: field 4: 'x' is not a number"}};
    EXPECT_OUTCOMES(table);
}

TEST(xml_entities_are_neither_fetched_nor_expanded) {
    static const char *const table[] = {
        "<!DOCTYPE adag [<!ENTITY a 'xx'><!ENTITY b '&a;&a;'>]><adag><job id='&b;'/></adag>",
        "<!DOCTYPE adag [<!ENTITY e SYSTEM 'own.txt'>]><adag>&e;</adag>",
        /* expat would drop the unknown entity, and read 10. */
        "<!DOCTYPE adag SYSTEM 'own.dtd'><adag><job id='a' runtime='1&e;0'/></adag>"};
    write_text("own.txt", "<job id='fetched'/>");
    write_text("own.dtd", "<!ENTITY e '5'>");
    EACH_ROW (row, table)
        expect_outcome(*row, (struct mt_read_options){0}, "error: f:1: a DOCTYPE");
}

TEST(cluster_errors_name_line_key_and_cause) {
    static const char *const table[][2] = {
        {"{\n]", "2:1: bad JSON"},
        {"[]", "1: "},
        {"{}", "1: the cluster has no \"hosts\""},
        {"{\n'hosts':[]}", "2: hosts: must be a list of at least one host"},
        {"{'hosts':[{},\n{'slot':1}]}",
         "2: hosts[1]: unknown key \"slot\"; did you mean \"slots\""},
        {"{'hosts':[\n{'count':0},\n{}]}", "2: hosts[0]: count: must be a whole number"},
        {"{'hosts':[{'speed':0}]}", "1: hosts[0]: speed: "},
        {"{'hosts':[{'name':''}]}", "1: hosts[0]: name: cannot be empty"},
        {"{'hosts':[{'count':2000,'agents':2000}]}", "1: hosts: more than the limit"},
        {"{'hosts':[{}],\n'bandwidth_mb_s':0}", "2: bandwidth_mb_s: must be at least"}};
    EACH_ROW (row, table) {
        char *text = with_double_quotes((*row)[0]);
        struct mt_cluster cluster = {0};
        struct mt_error error;
        expect(!mt_cluster_parse(&cluster, text, &error), "accepted %s", text);
        expect_part(error.text, (*row)[1]);
        mt_cluster_release(&cluster);
        free(text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formats_are_recognised_by_content),
        cmocka_unit_test(a_null_name_is_no_name),
        cmocka_unit_test(dax_quirks_are_taken),
        cmocka_unit_test(a_task_may_have_a_thousand_parents),
        cmocka_unit_test(wfformat_joins_by_id_or_by_name),
        cmocka_unit_test(recorded_requests_count_only_when_asked_for),
        cmocka_unit_test(a_trace_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_traced_job_wider_than_a_host_takes_whole_hosts),
        cmocka_unit_test(swf_keeps_the_run_time_apart_from_the_estimate),
        cmocka_unit_test(errors_name_file_line_and_cause),
        cmocka_unit_test(xml_entities_are_neither_fetched_nor_expanded),
        cmocka_unit_test(cluster_errors_name_line_key_and_cause),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
