/* Random edits of a pipeline, checked against the files that its tasks would leave:
 * s, then the lists a and e line by line, then m. Each task writes a file named by its id. */
#include "base/hash.h"
#include "rig.h"

enum { SEEDS = 1000, SESSIONS = 12, LINES = 4, MOST_NUMBERS = 2 * LINES * SESSIONS };
enum stage { S, A, E, M, STAGES };

struct pipeline {
    uint32_t stages; /* the first so many are in the file */
    uint32_t command_of_a, first_line;
    struct {
        bool is_listed;
        uint32_t spelling[STAGES];
    } lines[LINES];
};

struct files {
    uint64_t of[STAGES][MOST_NUMBERS];
    uint64_t merged[MOST_NUMBERS]; /* what m saw of e */
};

static void add_items(mt_buf *out, const struct pipeline *pipeline, enum stage stage) {
    for (uint32_t i = 0, listed = 0; i < LINES; i++) {
        uint32_t line = (pipeline->first_line + i) % LINES;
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
        mt_buf_add_text(&out, ",{'id':'e','after_each':'a','items':[");
        add_items(&out, pipeline, E);
    }
    mt_buf_add_text(&out, pipeline->stages > M ? ",{'id':'m','after':'e'}]" : "]");
    return out;
}

static void edit(struct pipeline *pipeline, uint64_t *seed) {
    uint32_t line = random_below(seed, LINES), kind = random_below(seed, 12);
    if (kind < 5)
        pipeline->lines[line].is_listed ^= true;
    else if (kind < 8)
        pipeline->lines[line].spelling[A + random_below(seed, 2)] ^= 1;
    else if (kind < 10)
        pipeline->stages = MT_MIN(1 + random_below(seed, STAGES + 2), (uint32_t)STAGES);
    else if (kind < 11)
        pipeline->first_line = line;
    else
        pipeline->command_of_a ^= 1;
}

static bool has_run(const struct rig *rig, uint32_t task) {
    return rig->started_us[task] != MT_NEVER;
}

/* Lets the tasks that ran write, and tells whether every file is what a first run would make. */
static bool are_fresh(struct files *files, const struct pipeline *pipeline, const struct rig *rig) {
    const struct mt_def *defs = rig->workload->defs.at;
    files->of[S][0] += has_run(rig, 0);
    bool merges = pipeline->stages > M && has_run(rig, defs[M].first_task);
    if (merges)
        memset(files->merged, 0, sizeof files->merged);
    for (uint32_t i = 0; pipeline->stages > A && i < defs[A].task_count; i++) {
        int64_t number = mt_array_number(defs[A].array, i);
        uint64_t content = mt_hash_pair(files->of[S][0], pipeline->command_of_a);
        assert_true(number >= 1 && number < MOST_NUMBERS);
        for (enum stage stage = A; stage <= E && stage < pipeline->stages; stage++) {
            content = mt_hash_pair(content, mt_hash_text(defs[stage].array->items.at[i]));
            if (has_run(rig, defs[stage].first_task + i))
                files->of[stage][number] = content;
            if (mt_array_number(defs[stage].array, i) != number ||
                files->of[stage][number] != content)
                return false;
        }
        if (merges)
            files->merged[number] = content;
        if (pipeline->stages > M && files->merged[number] != content)
            return false;
    }
    return true;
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
            assert_int_equal(rig_run(rig), MT_STOP_DONE);
            expect(are_fresh(&files, &pipeline, rig), "seed %d, session %d: %s ran only %s",
                   (int)first_seed, session, setup.jobs, mt_buf_text(&rig->ran));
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
