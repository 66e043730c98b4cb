/* Random job files, hosts and options. Job files are written with ' for ". */
#include "policies/policies.h"
#include "simulation.h"

#include <string.h>

/* An MPI world would need real processes. */
#define EACH ",'launch':'each'"

/* A product has two halves, with the values 1 and 2 of `half`. */
static bool is_product(const uint32_t *sizes, uint32_t def) {
    return sizes[def] != MT_NONE && sizes[def] >= 8 && def % 4 != 3;
}

static void invent_edges(const uint32_t *sizes, uint32_t def) {
    static const char *const keys[] = {"after", "after_any", "after_each"};
    for (enum mt_edge_kind kind = MT_AFTER; def > 0 && kind <= MT_AFTER_EACH; kind++) {
        mt_buf_printf(&scenario.jobs, ",'%s':[", keys[kind]);
        for (uint32_t count = below(kind == MT_AFTER_ANY ? 2 : 3); count > 0; count--) {
            uint32_t from = below(def);
            bool is_array = sizes[from] != MT_NONE;
            if (kind != MT_AFTER_EACH && is_array && sizes[from] > 0 && below(2))
                mt_buf_printf(&scenario.jobs, "'t%u.%u',", from, 1 + below(sizes[from]));
            else if (kind == MT_AFTER_EACH && is_product(sizes, def) && is_product(sizes, from))
                mt_buf_printf(&scenario.jobs, "{'id':'t%u','on':'half'},", from);
            else if (kind == MT_AFTER_EACH ? is_array && sizes[def] <= sizes[from] : below(2))
                mt_buf_printf(&scenario.jobs, "'t%u',", from);
        }
        mt_buf_add_text(&scenario.jobs, "]");
    }
}

void invent_jobs(void) {
    static const char *const shapes[] = {"",
                                         "",
                                         "",
                                         "",
                                         ",'cpus':3",
                                         ",'memory':'3G'",
                                         ",'memory':['1G','3G','6G','99G']",
                                         ",'memory':['1G','2G'],'time_limit':[5,50]",
                                         ",'gpus':0.4",
                                         ",'gpus':2,'cpus':2",
                                         ",'nodes':2" EACH,
                                         ",'hosts':2,'gpus':1" EACH,
                                         ",'procs':3,'cpus':2,'memory':['1G','2G']" EACH,
                                         ",'procs':4,'gpus':0.5,'resources':{'licence':2}" EACH,
                                         ",'resources':{'licence':1,'disk':1}",
                                         ",'call':['x.so','f'],'cpus':2",
                                         ",'call':['x.so','f'],'nodes':2"};
    static const char *const terms[] = {"",
                                        ",'retries':2",
                                        ",'crash_limit':1",
                                        ",'crash_limit':3",
                                        ",'priority':1,'retries':1",
                                        ",'priority':2,'submit_at':0.002",
                                        ",'submit_at':0.3"};
    static const char *const estimates[] = {"", "", ",'estimate':'1ms'", ",'estimate':2",
                                            ",'estimate':{'h0':0.01,'h1':9}"};
    static const char *const preemptions[] = {"", "", ",'preempt':'suspend'",
                                              ",'preempt':'checkpoint'",
                                              ",'preempt':'checkpoint','restart_overhead':0.5"};
    static const char *const own_requests[] = {"", ",'cpus':'{item}'", (",'procs':'{item}'" EACH),
                                               ",'gpus':'0.{item}','memory':['{item}G','3G']"};
    static const uint32_t possible_sizes[] = {MT_NONE, MT_NONE, MT_NONE, 0, 3, 3, 8, 40};
    uint32_t sizes[MOST_DEFS];
    mt_buf_add_text(&scenario.jobs, "[");
    for (uint32_t def = 0, count = 1 + below(MOST_DEFS); def < count; def++) {
        const char *shape = PICK(shapes);
        mt_buf_printf(&scenario.jobs, "{'id':'t%u'%s%s", def, shape,
                      strstr(shape, "call") ? "" : PICK(preemptions));
        mt_buf_add_text(&scenario.jobs, strstr(shape, "call") ? "" : ",'command':'true'");
        mt_buf_add_text(&scenario.jobs, PICK(terms));
        mt_buf_add_text(&scenario.jobs, PICK(estimates));
        sizes[def] = PICK(possible_sizes);
        if (sizes[def] == 0)
            mt_buf_add_text(&scenario.jobs, ",'items':[]");
        else if (is_product(sizes, def))
            mt_buf_printf(&scenario.jobs, ",'product':{'half':[1,2],'n':'1-%u'}%s", sizes[def] / 2,
                          below(4) ? "" : ",'max_parallel':2");
        else if (sizes[def] != MT_NONE)
            mt_buf_printf(&scenario.jobs, ",'array':'1-%u'%s", sizes[def],
                          below(4) ? "" : ",'max_parallel':2");
        if (sizes[def] == 3 && !*shape)
            mt_buf_add_text(&scenario.jobs, PICK(own_requests));
        else if (is_product(sizes, def) && !*shape && below(2))
            mt_buf_add_text(&scenario.jobs, ",'cpus':'{item.half}','memory':['{item.n}00M','3G']");
        else if (sizes[def] != MT_NONE && !is_product(sizes, def) && !*shape && below(2))
            mt_buf_add_text(&scenario.jobs, ",'memory':['{item}00M','3G'],'time_limit':'{item}'");
        invent_edges(sizes, def);
        mt_buf_add_text(&scenario.jobs, "},\n");
        if (def + 1 < count && below(6) == 0)
            scenario.unsubmitted_at = scenario.jobs.count;
    }
    mt_buf_add_text(&scenario.jobs, "]");
    MT_EACH (byte, scenario.jobs)
        *byte = *byte == '\'' ? '"' : *byte;
}

/* The first two hosts of a calm session fit every task. */
const struct host_kind *invent_host(uint32_t index) {
    static const struct host_kind calm[] = {{{4, 2}, 64, "a", {"gpus=2", "disk=1"}},
                                            {{4}, 64, "a", {"gpus=2"}}};
    static const struct host_kind any[] = {{{1}, 64, "a", {NULL}},
                                           {{1, 1, 1}, 64, "a", {NULL}},
                                           {{2, 2}, 64, "a", {"gpus=2"}},
                                           {{1, 1, 1, 1, 1, 1, 1, 1}, 64, "a", {NULL}},
                                           {{3, 1}, 4, "a", {"gpus=1", "disk=1"}},
                                           {{4}, 8, "b", {"gpus=4", "disk=2"}},
                                           {{1, 2}, 2, "b", {NULL}}};
    return scenario.is_calm && index < MT_COUNT_OF(calm) ? &calm[index] : &PICK(any);
}

void invent_options(struct mt_run_options *options) {
    static const char *const policies[] = {"fifo", "blevel", "blevel", "heft",   "cpop",
                                           "peft", "srtf",   "srsf",   "learned"};
    struct mt_error error;
    *options = (struct mt_run_options){.file = JOB_FILE,
                                       .run_dir = RUN_DIR,
                                       .drain_us = -1,
                                       .kill_grace_us = KILL_GRACE_US,
                                       .process_start_us = mt_now_us(),
                                       .sched.deadline_us = MT_NEVER};
    /* One at a time, since the order within an initializer differs between compilers. */
    options->sched.policy = mt_policy_find(PICK(policies), &error);
    options->sched.dispatch = below(3);
    options->sched.bulk_from = below(2);
    options->sched.backfill = below(4) > 0;
    options->sched.watches_hosts = below(2);
    options->sched.isolates_early = below(2);
    options->sched.weighs_restarts = below(2);
    options->slot_policy = below(2);
    options->pin = below(3);
    MT_PUSH(options->shared_resources,
            mt_format("licence=%u", scenario.is_calm ? 2 : 1 + below(3)));
    if (scenario.is_calm)
        return;
    options->is_restart = below(3) > 0;
    options->sched.max_failures = below(8) ? 0 : 2;
    options->walltime_us = below(6) ? 0 : (1 + below(6)) * MT_SECOND_US;
}
