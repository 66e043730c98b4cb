/* Reserving slots, and placing shapes on hosts and groups. */
#include "support.h"

static struct mt_pool *plain_pool(const char *cluster, enum mt_slot_policy policy) {
    return build_pool(cluster, policy, NULL);
}

/* The slots in use, one digit per agent. */
static void expect_busy(const struct mt_pool *pool, const char *expected) {
    char busy[32] = {0};
    for (uint32_t agent = 0; agent < pool->agents.count; agent++)
        busy[agent] =
            (char)('0' + mt_agent_slots(pool, agent)->capacity - mt_agent_slots(pool, agent)->free);
    assert_string_equal(busy, expected);
}

TEST(reserving_yields_up_to_what_is_asked) {
    for (enum mt_slot_policy policy = MT_SLOTS_BIAS; policy <= MT_SLOTS_ROUND_ROBIN; policy++) {
        struct mt_pool *pool = plain_pool("5*4;5*4", policy);
        struct mt_grant first = {0}, second = {0};
        assert_int_equal(mt_pool_reserve(pool, 30, &first), 30);
        assert_int_equal(mt_pool_reserve(pool, 30, &second), 10);
        expect_busy(pool, "4444444444");
        mt_pool_undo_reserve(pool, &first);
        mt_pool_undo_reserve(pool, &second);
        expect_busy(pool, "0000000000");
        assert_int_equal(mt_pool_reserve(pool, 40, &first), 40);
        assert_int_equal(mt_pool_reserve(pool, 30, &second), 0);
        mt_grant_release(&first);
        mt_grant_release(&second);
        mt_pool_destroy(pool);
    }
}

TEST(slot_policies_choose_agents) {
    static const struct {
        const char *cluster;
        enum mt_slot_policy policy;
        uint32_t count;
        const char *busy;
    } table[] = {
        {"3 5 7", MT_SLOTS_BIAS, 9, "027"},          {"3;5;7", MT_SLOTS_BIAS, 9, "027"},
        {"3 5 7", MT_SLOTS_ROUND_ROBIN, 9, "333"},   {"3;5;7", MT_SLOTS_ROUND_ROBIN, 2, "011"},
        {"3;5;7", MT_SLOTS_ROUND_ROBIN, 12, "345"},  {"2 2;2 2", MT_SLOTS_BIAS, 3, "2100"},
        {"2 2;2 2", MT_SLOTS_ROUND_ROBIN, 2, "1010"}};
    EACH_ROW (row, table) {
        struct mt_pool *pool = plain_pool(row->cluster, row->policy);
        struct mt_grant grant = {0};
        assert_int_equal(mt_pool_reserve(pool, row->count, &grant), row->count);
        expect_busy(pool, row->busy);
        mt_grant_release(&grant);
        mt_pool_destroy(pool);
    }
}

TEST(only_live_agents_give_slots) {
    struct mt_pool *pool = plain_pool("4 2;3", MT_SLOTS_BIAS);
    struct mt_grant grant = {0};
    assert_int_equal(mt_pool_reserve(pool, 1, &grant), 1);
    mt_pool_lose_agent(pool, 0);
    mt_pool_set_host_aside(pool, 1, true);
    mt_pool_undo_reserve(pool, &grant);
    assert_int_equal(mt_pool_reserve(pool, 9, &grant), 2);
    mt_pool_set_host_aside(pool, 1, false);
    struct mt_agent_spec joining = {0, "default", 2, 1};
    assert_int_equal(mt_pool_add_agent_and_reserve(pool, &joining, 5, &grant), 3);
    assert_int_equal(grant.slots, 4);
    expect_busy(pool, "0202");
    assert_int_equal(mt_pool_reserve(pool, 9, &grant), 3);
    mt_grant_release(&grant);
    mt_pool_destroy(pool);
}

/* Each task that fits shows as its members (agent x units) and GPU devices, and '-' otherwise. */
static void place_all(struct mt_pool *pool, const struct mt_workload *workload, mt_buf *out) {
    MT_EACH (def, workload->defs) {
        struct mt_grant grant = {0};
        bool fits = mt_pool_fits(pool, mt_def_shape(workload, def), MT_NOW);
        assert_int_equal(mt_pool_place(pool, mt_def_shape(workload, def), MT_NONE, &grant), fits);
        MT_EACH (member, grant.members)
            mt_buf_printf(out, "%ux%u ", member->agent, member->units);
        MT_EACH (claim, grant.claims)
            if (pool->counters.at[claim->counter].kind == MT_COUNTER_GPU)
                mt_buf_printf(out, "g%u ", pool->counters.at[claim->counter].owner);
        mt_buf_add_text(out, fits ? "|" : "-|");
        mt_grant_release(&grant);
    }
}

TEST(shapes_are_placed) {
    static const char *const table[][4] = {
        {"4*1;2*1", "[{'cpus':3},{'cpus':3},{'cpus':2}]", "0x1 |-|4x1 |", "111011"},
        {"group=a 1 1;group=b 1 1", "[{'nodes':3},{'procs':3}]", "-|-|", "0000"},
        {"group=a 1 1;group=b 1 1 1", "[{'nodes':3}]", "2x1 3x1 4x1 |", "00111"},
        {"group=a 1 1 group=b 1 1", "[{'procs':3},{'cpus':3}]", "-|0x1 |", "1110"},
        {"2 2 2", "[{},{'nodes':2},{'nodes':1}]", "0x1 |1x1 2x1 |-|", "122"},
        {"1;1 1;1", "[{'nodes':2}]", "1x1 2x1 |", "0110"},
        {"2 2;1 1;3", "[{},{'hosts':2},{'hosts':1}]", "4x1 |0x1 2x1 |-|", "22111"},
        {"2;4 4;5", "[{'procs':5,'cpus':2}]", "0x1 1x4 |", "2440"},
        {"memory=2G 4;memory=3G 4", "[{'procs':5,'memory':'1G'},{'memory':1}]", "0x2 1x3 |-|",
         "23"},
        {"1;1;1;1;1;1;1;1;1;2;3", "[{'procs':5}]", "9x2 10x3 |", "00000000023"},
        {"gpus=2 8", "[{'gpus':0.5},{'gpus':0.3},{'gpus':2},{'gpus':1},{'gpus':0.3},{'gpus':0.2}]",
         "0x1 g0 |0x1 g0 |-|0x1 g1 |-|0x1 g0 |", "4"},
        {"4;disk=1 2", "[{'resources':{'disk':1}},{'resources':{'disk':1}}]", "1x1 |-|", "01"},
        {"+key=1 2;2", "[{'procs':3,'resources':{'key':1}},{'resources':{'key':1}}]", "0x2 1x1 |-|",
         "21"},
        {"4 2", "{'defaults':{'call':['l','f']},'tasks':[{},{},{}]}", "0x1 |1x1 |-|", "11"},
    };
    EACH_ROW (row, table) {
        struct mt_workload *workload = linked_jobs((*row)[1]);
        struct mt_pool *pool = build_pool((*row)[0], MT_SLOTS_BIAS, &workload->resources);
        mt_buf placed = {0};
        place_all(pool, workload, &placed);
        assert_string_equal(mt_buf_text(&placed), (*row)[2]);
        expect_busy(pool, (*row)[3]);
        MT_RELEASE(placed);
        mt_pool_destroy(pool);
        mt_workload_destroy(workload);
    }
}

TEST(misfits_are_explained_with_numbers) {
    static const char *const table[][3] = {
        {"4 4;8", "[{'cpus':9}]", "needs 9 CPUs on one host; the largest has 8"},
        {"memory=2G 1", "[{'memory':'3G'}]",
         "needs 3 GiB of memory on one host; the largest has 2 GiB"},
        {"1", "[{'gpus':0.5}]", "needs 0.5 GPU on one host; the most on any is 0"},
        {"1", "[{'resources':{'x':1}}]", "needs 1 of \"x\"; there is none"},
        {"x=1 1", "[{'resources':{'x':2}}]", "on one host; the most on any is 1"},
        {"+x=1 1", "[{'resources':{'x':2}}]", "the shared pool has 1"},
        {"gpus=1 1;4", "[{'gpus':1,'cpus':2}]", "no host has them all"},
        {"group=a 1;group=b 1 1", "[{'nodes':3}]",
         "needs 3 nodes in one group; the largest, b, has 2"},
        {"3;3", "[{'procs':3,'cpus':2}]",
         "3 processes of 2 CPUs in one group; the largest, default, has room for 2"},
        {"1 1", "[{'hosts':2}]", "needs 2 hosts in one group; the largest, default, has 1"},
        {"", "[{'nodes':2}]", "no agent is left"},
    };
    EACH_ROW (row, table) {
        struct mt_workload *workload = linked_jobs((*row)[1]);
        struct mt_pool *pool = build_pool((*row)[0], MT_SLOTS_BIAS, &workload->resources);
        mt_buf why = {0};
        assert_false(mt_pool_fits(pool, workload->shapes.at, MT_WHEN_EMPTY));
        mt_pool_explain_misfit(pool, workload->shapes.at, &workload->resources, MT_WHEN_EMPTY,
                               &why);
        expect_part(mt_buf_text(&why), (*row)[2]);
        MT_RELEASE(why);
        mt_pool_destroy(pool);
        mt_workload_destroy(workload);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reserving_yields_up_to_what_is_asked),
        cmocka_unit_test(slot_policies_choose_agents),
        cmocka_unit_test(only_live_agents_give_slots),
        cmocka_unit_test(shapes_are_placed),
        cmocka_unit_test(misfits_are_explained_with_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
