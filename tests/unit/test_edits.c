/* Random edits of a pipeline between stops and kills, checked against the files that its tasks
 * would leave: s, then the lists a and e line by line, then m. An item's file is named by its line,
 * so a corrected item overwrites what the earlier spelling made. */
#include "base/hash.h"
#include "rig.h"

enum { SEEDS = 1000, SESSIONS = 12, LINES = 4 };
enum stage { S, A, E, M, STAGES };

struct pipeline {
    uint32_t stages; /* the first so many are in the file */
    uint32_t command_of_a, first_line[STAGES];
    struct {
        bool is_listed;
        uint32_t spelling[STAGES];
    } lines[LINES];
};

struct files {
    uint64_t of[STAGES][LINES];
};

static void add_items(mt_buf *out, const struct pipeline *pipeline, enum stage stage) {
    for (uint32_t i = 0, listed = 0; i < LINES; i++) {
        uint32_t line = (pipeline->first_line[stage] + i) % LINES;
        if (pipeline->lines[line].is_listed)
            mt_buf_printf(out, "%s'%u-%u'", listed++ > 0 ? "," : "", line,
                          pipeline->lines[line].spelling[stage]);
    }
    mt_buf_add_text(out, "]}");
}

static mt_buf job_file(const struct pipeline *pipeline) {
    mt_buf out = {0};
    mt_buf_add_text(&out, "[{'id':'s'}");
    if (pipeline->stages > A) {
        mt_buf_printf(&out, ",{'id':'a','after':'s','command':'v%u','items':[",
                      pipeline->command_of_a);
        add_items(&out, pipeline, A);
    }
    if (pipeline->stages > E) {
        mt_buf_add_text(&out, ",{'id':'e','after_each':{'id':'a','on':'position'},'items':[");
        add_items(&out, pipeline, E);
    }
    mt_buf_add_text(&out, pipeline->stages > M ? ",{'id':'m','after':'e'}]" : "]");
    return out;
}

static void edit(struct pipeline *pipeline, uint64_t *seed) {
    uint32_t stages = 1 + random_below(seed, STAGES + 2);
    uint32_t line = random_below(seed, LINES), kind = random_below(seed, 12);
    if (kind < 5)
        pipeline->lines[line].is_listed ^= true;
    else if (kind < 8)
        pipeline->lines[line].spelling[A + random_below(seed, 2)] ^= 1;
    else if (kind < 10)
        pipeline->stages = MT_MIN(stages, (uint32_t)STAGES);
    else if (kind < 11)
        pipeline->first_line[A + random_below(seed, 2)] = line;
    else
        pipeline->command_of_a ^= 1;
}

static uint32_t line_of(const struct mt_def *def, uint32_t position) {
    return (uint32_t)(def->array->items.at[position][0] - '0');
}

/* What a task would write now, from the files as they are. */
static uint64_t product_of(const struct files *files, const struct pipeline *pipeline,
                           const struct mt_def *defs, enum stage stage, uint32_t position) {
    if (stage == S)
        return files->of[S][0] + 1;
    if (stage == M) {
        uint64_t sum = 1;
        for (uint32_t i = 0; i < defs[E].task_count; i++)
            sum += files->of[E][line_of(&defs[E], i)];
        return sum;
    }
    uint64_t input = stage == A ? mt_hash_pair(files->of[S][0], pipeline->command_of_a)
                                : files->of[A][line_of(&defs[A], position)];
    return mt_hash_pair(input, mt_hash_text(defs[stage].array->items.at[position]));
}

/* Lets the tasks that started write, and tells whether every file follows from those before it. */
static bool write_and_check(struct files *files, const struct pipeline *pipeline,
                            const struct rig *rig) {
    const struct mt_def *defs = rig->workload->defs.at;
    bool are_fresh = true;
    for (enum stage stage = S; stage < pipeline->stages; stage++) {
        for (uint32_t i = 0; i < defs[stage].task_count; i++) {
            uint64_t product = product_of(files, pipeline, defs, stage, i);
            uint64_t *file = &files->of[stage][defs[stage].array ? line_of(&defs[stage], i) : 0];
            if (rig->started_us[defs[stage].first_task + i] != MT_NEVER)
                *file = product;
            are_fresh &= stage == S || *file == product;
        }
    }
    return are_fresh;
}

/* Returns whether the session ran to its end. A kill loses the records after the session's start.
 */
static bool run_or_stop(struct rig *rig, uint64_t *seed) {
    uint32_t fate = random_below(seed, 6);
    size_t synced = rig->journal.pending.count;
    if (fate == 0 || fate == 1) {
        rig_run_until(rig, rig->now_us + random_below(seed, 4) * MT_SECOND_US);
        mt_sched_stop(rig->sched, MT_STOP_SIGNAL);
    }
    bool is_done = fate != 2 && rig_run(rig) == MT_STOP_DONE;
    if (fate == 0)
        rig->journal.pending.count = synced;
    else
        rig_stop(rig);
    return is_done;
}

TEST(no_file_is_stale_after_any_edits) {
    for (uint64_t first_seed = 1; first_seed <= SEEDS; first_seed++) {
        uint64_t seed = first_seed;
        struct pipeline pipeline = {.stages = STAGES,
                                    .lines = {{.is_listed = true}, {.is_listed = true}}};
        struct files files = {0};
        struct rig *rig = NULL;
        for (int session = 0; session < SESSIONS; session++) {
            mt_buf jobs = job_file(&pipeline);
            struct setup setup = {mt_buf_text(&jobs),
                                  .rerun = random_below(&seed, 8) == 0 ? "s" : NULL};
            rig = rig ? rig_resume(rig, &setup) : rig_open(&setup, NULL);
            bool is_done = run_or_stop(rig, &seed),
                 are_fresh = write_and_check(&files, &pipeline, rig);
            expect(are_fresh || !is_done, "seed %d, session %d: %s ran only %s", (int)first_seed,
                   session, setup.jobs, mt_buf_text(&rig->ran));
            MT_RELEASE(jobs);
            for (uint32_t edits = 1 + random_below(&seed, 3); edits > 0; edits--)
                edit(&pipeline, &seed);
        }
        rig_close(rig);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_file_is_stale_after_any_edits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
