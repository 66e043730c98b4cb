/* Products, joins, and tables whose columns change. */
#include "model/product.h"
#include "rig.h"

#include <inttypes.h>

static struct rig *finish(struct rig *earlier, const char *jobs) {
    struct setup setup = {jobs, .policy = "fifo"};
    struct rig *rig = earlier ? rig_resume(earlier, &setup) : rig_open(&setup, NULL);
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    return rig;
}

#define PRODUCT(entries) "[{'id':'p','product':{" entries "}}]"
#define SWEEP(entries, command) "[{'product':{" entries "},'command':'" command "'}]"
#define PAIR(a, on, b) "[{'id':'a'," a "},{'id':'b','after_each':" on "," b "}]"
#define ON(names) "{'id':'a','on':" names "}"
#define TABLE(file) "'items_from':'" file "','header':true"

TEST(bad_products_and_joins_are_refused_with_their_cause) {
    write_text("t.csv", "name,size\nA,1\nB,1\nC,2\n");
    write_text("u.csv", "size;Name\n1;B\n1;A\n");
    write_text("sizes.csv", "other,size\nX,2\nY,1\n");
    static const char *const table[][2] = {
        {PRODUCT(""), "product: needs an entry"},
        {PRODUCT("'a':1"), "a: must be a list, a range"},
        {PRODUCT("'a':'5-1'"), "a: \"5-1\": the range 5-1 runs backwards"},
        {PRODUCT("'a':[1],'a':[2]"), "duplicate key"},
        {PRODUCT("'a':{'form':'t.csv'}"), "did you mean \"from\""},
        {PRODUCT("'a':{'from':'none.txt'}"), "none.txt"},
        {PRODUCT("'a':['x\\u001fy']"), "control character"},
        {PRODUCT("'a':'1-100000','b':'1-100000'"), "more combinations than the limit"},
        {SWEEP("'temp':[1]", "{item.tmep}"), "did you mean \"temp\""},
        {SWEEP("'s':{'from':'t.csv'},'size':[1]", "{item.size}"), "more than one column"},
        {SWEEP("'a':[1,'x[$(b)]'],'b':[1,2]", "(( {item.a} ))"), "is not a whole number"},
        {SWEEP("'b':[1,2],'s':{'from':'t.csv'}", "let {item.name}"), "is not a whole number"},
        {SWEEP("'a':'01-10'", "echo $(( {item.a} ))"), "\"08\", a value of {item.a}"},
        {"[{'array':'1','product':{'a':[1]}}]", "one source of elements"},
        {"[{'id':'a'},{'after':" ON("'x'") "}]", "belongs under \"after_each\""},
        {PAIR(TABLE("t.csv"), ON("'nmae'"), TABLE("t.csv")), "did you mean \"name\""},
        {PAIR("'items':[1]", ON("'x'"), "'items':[1]"), "\"b\" has no columns"},
        {PAIR(TABLE("u.csv"), ON("['name','size']"), TABLE("t.csv")),
         "no element with the name \"C\" and the size \"2\"; 1 of the 3 here has no partner"},
        {PAIR("'array':'01-10','command':'x'", ON("'item'"), "'items':[1]"),
         "no element with the item \"1\""},
        {PAIR(TABLE("t.csv"), "'a'", TABLE("u.csv")), "the Name \"B\" is at position 1 here"},
        {PAIR(TABLE("t.csv"), "'a'", "'items':['C']"), "\"on\": \"name\""},
        {PAIR("'product':{'name':['A','B'],'r':'1-2'}", "'a'", TABLE("t.csv")), "\"on\": \"name\""},
        /* These are fine. */
        {PAIR(TABLE("t.csv"), "'a'", TABLE("sizes.csv")), NULL},
        {PAIR(TABLE("t.csv"), "'a'", "'items':['A','B']"), NULL},
        {PAIR(TABLE("t.csv"), ON("'item'"), "'product':{'size':[1],'name':['B']}"), NULL},
        {SWEEP("'s':{'from':'t.csv'},'u':{'from':'u.csv'}", "{item.s.size} {item.u.name}"), NULL},
    };
    EACH_ROW (row, table) {
        struct mt_error error = {""};
        struct mt_workload *workload = parse_jobs((*row)[0], &error);
        bool is_valid = workload && mt_workload_resolve(workload, &error);
        expect(is_valid == !(*row)[1], "%s gave \"%s\"", (*row)[0], error.text);
        expect_part(error.text, is_valid ? "" : (*row)[1]);
        mt_workload_destroy(workload);
    }
}

static const char *shown(mt_buf *pairs) {
    MT_EACH (byte, *pairs)
        *byte = *byte ? *byte : '|';
    return mt_buf_text(pairs);
}

TEST(values_are_found_by_name_in_a_definition_and_in_its_record) {
    write_text("t.csv", "name,My note,x,x\nA,\"a,\"\"b\"\"\",1,2\nB\n");
    struct rig *rig = finish(NULL, "[{'items_from':'t.csv','command':'{item.name}'},"
                                   "{'product':{'s':{'from':'t.csv'},'n':'08-09'},"
                                   "'command':'{item.name}'}]");
    struct mt_error error;
    struct mt_history *history =
        mt_history_parse(mt_reader_of(rig->journal.pending.at, rig->journal.pending.count), &error);
    mt_buf text = {0};
    for (uint32_t i = 0; i < 4; i++) {
        const struct mt_array *array =
            i < 2 ? rig->workload->defs.at[i].array : history->defs.at[i - 2].array;
        assert_string_equal(mt_array_value(array, 0, "my_note", &text), "a,\"b\"");
        assert_string_equal(mt_array_value(array, array->count - 1, "My note", &text), "");
        assert_null(mt_array_value(array, 0, "x", &text));
        if (array->product)
            assert_string_equal(mt_array_value(array, 3, "n", &text), "09");
        text.count = 0;
        mt_array_add_unnamed_columns(&text, array, 0);
        assert_string_equal(shown(&text), "My note|a,\"b\"|x|1|x (2)|2|");
    }
    MT_RELEASE(text);
    mt_history_destroy(history);
    rig_close(rig);
}

/* The array's ids, with a ! after each that ran in the last session. */
static const char *ids_of(const struct rig *rig, mt_buf *out) {
    const struct mt_def *def = rig->workload->defs.at;
    out->count = 0;
    for (uint32_t task = 0; task < def->task_count; task++)
        mt_buf_printf(out, "%s%" PRId64 "%s", task > 0 ? " " : "",
                      mt_array_number(def->array, task),
                      rig->started_us[task] != MT_NEVER ? "!" : "");
    return mt_buf_text(out);
}

TEST(rows_are_known_by_their_named_columns) {
    /* A command, then pairs of a table and the ids that it gives. */
    static const char *const stories[][12] = {
        {"{item.n}", "n,x\nA,1\nB,2\n", "1! 2!", "y;x;N\n;2;B\n;1;A\n", "2 1", "n\nA\n", "1",
         "n,z\nB,5\nA,6\nC,7\n", "2 1 3!"},
        {"{item.n}", "n,x\nA,1\nB,2\n", "1! 2!", "n,x\nA,9\nb,2\n", "1 3!"},
        {"{item.n}", "x,n\n1,A\n2,A\n3,A\n", "1! 2! 3!", "x,n,y\n3,A,\n2,A,\n", "3 2",
         "x,n,y\n2,A,p\n3,A,q\n4,A,\n", "2 3 4!"},
        {"{item.n}", "n,x\nA,1\n", "1!", "n,x\nA,2\nA,1\n", "2! 1"},
        {"{item} {item.n}", "n,x\nA,1\nB,2\n", "1! 2!", "n,x\nA,9\nB,2\n", "3! 2", "n,x,y\nA,9,\n",
         "4!"},
        {"./script", "n,x\nA,1\nB,2\n", "1! 2!", "y,x,n\n,2,B\n,1,A\n", "2 1", "n,x\nA,1\nB,2\n",
         "1 2", "n,x\nA,5\nC,2\n", "1 3!", "other,x\nP,5\n", "4!"},
    };
    static const char *const sources[] = {TABLE("t.csv"),
                                          "'product':{'s':{'from':'t.csv','header':true}}"};
    mt_buf ids = {0};
    EACH_ROW (story, stories) {
        EACH_ROW (source, sources) {
            char *jobs = mt_format("[{'id':'a',%s,'command':'%s'}]", *source, (*story)[0]);
            struct rig *rig = NULL;
            for (const char *const *step = *story + 1; *step; step += 2) {
                write_text("t.csv", step[0]);
                rig = finish(rig, jobs);
                expect(strcmp(ids_of(rig, &ids), step[1]) == 0, "%s on %s gave %s", jobs, step[0],
                       mt_buf_text(&ids));
            }
            rig_close(rig);
            free(jobs);
        }
    }
    MT_RELEASE(ids);
}

enum { ENTRIES = 3, VALUES = 4 };

/* Writes the values whose bits are set, as ranges or as a list that starts anywhere. */
static void add_entry(mt_buf *jobs, uint32_t entry, uint32_t values, uint64_t *seed) {
    bool is_range = values != 0 && random_below(seed, 2);
    mt_buf_printf(jobs, "'%c':%c", 'a' + entry, is_range ? '\'' : '[');
    for (uint32_t i = 0, first = random_below(seed, VALUES), listed = 0; i < VALUES; i++)
        if (values >> (first + i) % VALUES & 1)
            mt_buf_printf(jobs, "%s%u", listed++ > 0 ? "," : "", (first + i) % VALUES);
    mt_buf_printf(jobs, "%c,", is_range ? '\'' : ']');
}

static uint32_t value_of(const struct mt_array *array, uint32_t position, uint32_t entry) {
    mt_buf text = {0};
    const char *found = mt_array_value(array, position, (char[]){(char)('a' + entry), 0}, &text);
    uint32_t value = (uint32_t)(*found - '0');
    MT_RELEASE(text);
    return value;
}

TEST(elements_keep_their_ids_and_results_through_random_edits) {
    for (uint64_t first_seed = 1; first_seed <= 150; first_seed++) {
        uint64_t seed = first_seed;
        struct mt_map number_of = {0}, cell_of = {0}, session_of = {0};
        struct rig *rig = NULL;
        for (uint32_t session = 1; session <= 6; session++) {
            mt_buf jobs = {0};
            mt_buf_add_text(&jobs, "[{'id':'p','product':{");
            for (uint32_t i = 0, first = random_below(&seed, ENTRIES); i < ENTRIES; i++)
                add_entry(&jobs, (first + i) % ENTRIES, random_below(&seed, 1 << VALUES), &seed);
            mt_buf_add_text(&jobs, "}}]");
            rig = finish(rig, mt_buf_text(&jobs));
            const struct mt_array *array = rig->workload->defs.at[0].array;
            for (uint32_t task = 0; task < array->count; task++) {
                uint32_t cell = 0, number = (uint32_t)mt_array_number(array, task);
                for (uint32_t entry = 0; entry < ENTRIES; entry++)
                    cell = cell * VALUES + value_of(array, task, entry);
                bool is_new = mt_map_get(&number_of, cell) == MT_NONE;
                bool has_run = rig->started_us[task] != MT_NEVER;
                expect(is_new ? mt_map_get(&cell_of, number) == MT_NONE
                              : mt_map_get(&number_of, cell) == number,
                       "seed %d: p.%u is another element now", (int)first_seed, number);
                expect(is_new ? has_run : !has_run || mt_map_get(&session_of, cell) < session - 1,
                       "seed %d: p.%u should%s have run", (int)first_seed, number,
                       has_run ? " not" : "");
                assert_int_equal(mt_array_position(array, number), task);
                mt_map_put(&number_of, cell, number);
                mt_map_put(&cell_of, number, cell);
                mt_map_put(&session_of, cell, session);
            }
            MT_RELEASE(jobs);
        }
        rig_close(rig);
        mt_map_release(&number_of);
        mt_map_release(&cell_of);
        mt_map_release(&session_of);
    }
}

#define GRID(regions) "'product':{'s':['A','B'],'r':" regions "}"
#define LANES "'product':{'lane':'1-2','s':['B','A']}"

TEST(an_element_runs_again_only_with_its_own_partners) {
    /* Pairs of a job file and what it runs. */
    static const char *const stories[][9] = {
        {PAIR(GRID("'1-2'"), ON("'s'"), LANES), "a.1 a.2 a.3 a.4 b.1 b.2 b.3 b.4",
         PAIR(GRID("[2,1]"), ON("'s'"), LANES), "", PAIR(GRID("[2]"), ON("'s'"), LANES),
         "b.1 b.2 b.3 b.4"},
        {PAIR("'items':['A','B','B']", ON("'s'"), LANES), "a.1 a.2 a.3 b.1 b.2 b.3 b.4",
         PAIR("'items':['B','A']", ON("'s'"), LANES), "b.1 b.3",
         PAIR("'items':['B','A','A','C']", ON("'s'"), LANES), "a.4 a.5 b.2 b.4"},
        {PAIR("'items':[1,2]", "'a'", "'items':[1,2]"), "a.1 a.2 b.1 b.2",
         PAIR("'items':[2,1]", ON("'item'"), "'items':[1,2]"), "",
         PAIR("'items':[2,1]", ON("'position'"), "'items':[1,2]"), "b.1 b.2"},
    };
    EACH_ROW (story, stories) {
        struct rig *rig = NULL;
        for (const char *const *step = *story; *step; step += 2) {
            rig = finish(rig, step[0]);
            assert_string_equal(mt_buf_text(&rig->ran), step[1]);
        }
        rig_close(rig);
    }
}

TEST(the_journal_has_the_partners_of_a_join) {
    struct rig *rig = finish(NULL, PAIR(GRID("'1-3'"), ON("'s'"), LANES));
    struct mt_error error;
    struct mt_history *history =
        mt_history_parse(mt_reader_of(rig->journal.pending.at, rig->journal.pending.count), &error);
    for (uint32_t task = 6; task < 10; task++) {
        struct mt_partners partners = mt_history_awaited(history, history->edges.at, task);
        assert_int_equal(partners.count, 3);
        for (uint32_t i = 0; i < partners.count; i++)
            assert_int_equal(mt_partner_at(partners, i), (task % 2 == 0 ? 3 : 0) + i);
    }
    mt_history_destroy(history);
    rig_close(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_products_and_joins_are_refused_with_their_cause),
        cmocka_unit_test(values_are_found_by_name_in_a_definition_and_in_its_record),
        cmocka_unit_test(rows_are_known_by_their_named_columns),
        cmocka_unit_test(elements_keep_their_ids_and_results_through_random_edits),
        cmocka_unit_test(an_element_runs_again_only_with_its_own_partners),
        cmocka_unit_test(the_journal_has_the_partners_of_a_join),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
