/* A workflow is a few copies of one branch, perhaps after a common start and before a common end.
 * A branch is a row of stages, each of one program: its tasks take similar times and write similar
 * amounts. That yields pipelines, fork-joins, trees and meshes; some graphs are plainly random. */
#include "learn/generators.h"

#include "base/units.h"

#include <math.h>
#include <stdio.h>

enum { MOST_STAGES = 9 };

enum link { UNLINKED, IN_ORDER, ALL_TO_ALL, AT_RANDOM };

struct stage {
    double width; /* as a share of the branch's; 0: one task */
    double seconds, spread, megabytes, data_spread;
    enum link link;
    uint32_t also_reads; /* an earlier stage, or MT_NONE */
};

struct span {
    uint32_t first, count;
};

struct builder {
    struct mt_random *random;
    struct mt_workload *workload;
    MT_VEC(int64_t) outputs; /* bytes by task */
};

static double log_uniform(struct mt_random *random, double least, double most) {
    return exp(mt_random_between(random, log(least), log(most)));
}

/* A factor around 1, log-triangular. */
static double vary(struct mt_random *random, double spread) {
    double one = mt_random_between(random, -1, 1);
    return exp(spread * (one + mt_random_between(random, -1, 1)));
}

static void depend_on(struct builder *builder, uint32_t parent) {
    MT_ASSERT(parent < builder->outputs.count);
    mt_workload_add_edge(builder->workload, MT_AFTER, builder->workload->defs.at[parent].id,
                         builder->outputs.at[parent]);
}

static void add_task(struct builder *builder, const struct stage *stage, double scale) {
    struct mt_draft draft = mt_draft_default();
    struct mt_error error;
    char id[16];
    snprintf(id, sizeof id, "t%u", builder->workload->task_count);
    draft.id = id;
    draft.estimate_us =
        llround(1e6 * scale * stage->seconds * vary(builder->random, stage->spread));
    MT_ASSERT(mt_workload_add(builder->workload, &draft, &error));
    int64_t bytes = llround(1e6 * stage->megabytes * vary(builder->random, stage->data_spread));
    MT_PUSH(builder->outputs, bytes);
}

static struct stage draw_stage(struct mt_random *random, double contrast) {
    struct stage stage = {.also_reads = MT_NONE};
    stage.seconds = 100 * exp(contrast * mt_random_between(random, -1, 1));
    stage.spread = log_uniform(random, 0.02, 1.2);
    stage.megabytes = 100 * exp(contrast * mt_random_between(random, -1, 1));
    stage.data_spread = log_uniform(random, 0.02, 1.5);
    return stage;
}

static uint32_t draw_branch(struct mt_random *random, double contrast, struct stage *stages) {
    uint32_t count = 2 + mt_random_below(random, MOST_STAGES - 1);
    double keeps_width = mt_random_between(random, 0.1, 0.8), width = 1;
    for (uint32_t i = 0; i < count; i++) {
        struct stage *stage = &stages[i];
        *stage = draw_stage(random, contrast);
        if (!mt_random_chance(random, i == 0 ? 0.5 : keeps_width))
            width = width > 0 && mt_random_chance(random, 0.6) ? 0 : log_uniform(random, 0.15, 3);
        stage->width = width;
        double link = mt_random_between(random, 0, 1);
        stage->link = i == 0 || link < 0.08 ? UNLINKED
                      : link < 0.8          ? IN_ORDER
                      : link < 0.85         ? ALL_TO_ALL
                                            : AT_RANDOM;
        if (i >= 2 && mt_random_chance(random, 0.25))
            stage->also_reads = mt_random_below(random, i - 1);
    }
    return count;
}

static void link_task(struct builder *builder, enum link link, struct span parents, uint32_t index,
                      uint32_t count) {
    uint32_t first = link == ALL_TO_ALL ? 0 : index * parents.count / count,
             end = link == ALL_TO_ALL ? parents.count : (index + 1) * parents.count / count;
    for (uint32_t parent = first; link != UNLINKED && parent < MT_MAX(end, first + 1); parent++)
        depend_on(builder, parents.first + parent);
    uint32_t other = mt_random_below(builder->random, parents.count);
    if (link == AT_RANDOM && (other < first || other >= MT_MAX(end, first + 1)))
        depend_on(builder, parents.first + other);
}

static void add_branch(struct builder *builder, const struct stage *stages, uint32_t count,
                       double width, bool has_start) {
    struct span spans[MOST_STAGES];
    double scale = vary(builder->random, 0.3);
    for (uint32_t i = 0; i < count; i++) {
        const struct stage *stage = &stages[i];
        spans[i] = (struct span){builder->workload->task_count,
                                 (uint32_t)fmax(round(stage->width * width), 1)};
        for (uint32_t task = 0; task < spans[i].count; task++) {
            if (i > 0)
                link_task(builder, stage->link, spans[i - 1], task, spans[i].count);
            if (stage->also_reads < i)
                link_task(builder, IN_ORDER, spans[stage->also_reads], task, spans[i].count);
            if (has_start && stage->link == UNLINKED)
                depend_on(builder, 0);
            add_task(builder, stage, scale);
        }
    }
}

/* Adds a short chain of tasks that waits for every task that has no dependents yet. */
static void add_end(struct builder *builder, double contrast) {
    const struct mt_workload *workload = builder->workload;
    uint32_t count = workload->task_count;
    bool *is_read = mt_alloc(count, sizeof *is_read);
    MT_EACH (edge, workload->edges)
        is_read[strtoul(edge->name + 1, NULL, 10)] = true;
    for (uint32_t task = 0; task < count; task++)
        if (!is_read[task])
            depend_on(builder, task);
    free(is_read);
    for (uint32_t left = 1 + mt_random_below(builder->random, 3); left-- > 0;) {
        struct stage stage = draw_stage(builder->random, contrast);
        add_task(builder, &stage, 0.3);
        if (left > 0)
            depend_on(builder, workload->task_count - 1);
    }
}

static void add_staged_graph(struct builder *builder, uint32_t tasks) {
    struct mt_random *random = builder->random;
    struct stage stages[MOST_STAGES];
    double contrast = mt_random_between(random, 0.5, 4.5), shares = 0.01;
    uint32_t count = draw_branch(random, contrast, stages), singles = 0;
    uint32_t copies =
        mt_random_chance(random, 0.5) ? 1 : 1 + mt_random_below(random, 1 + tasks / 15);
    for (uint32_t i = 0; i < count; i++) {
        shares += stages[i].width;
        singles += stages[i].width == 0;
    }
    bool has_start = mt_random_chance(random, 0.3);
    if (has_start) {
        struct stage start = draw_stage(random, contrast);
        add_task(builder, &start, 0.3);
    }
    double width = fmax((double)tasks / copies - singles, 1) / shares;
    for (uint32_t copy = 0; copy < copies || builder->workload->task_count < tasks / 2; copy++)
        add_branch(builder, stages, count, width * mt_random_between(random, 0.8, 1.2), has_start);
    if (mt_random_chance(random, 0.6))
        add_end(builder, contrast);
}

static void add_random_graph(struct builder *builder, uint32_t tasks) {
    struct mt_random *random = builder->random;
    struct stage stage = draw_stage(random, 0);
    stage.spread = mt_random_between(random, 0.3, 2.5);
    double reach = log_uniform(random, 4, tasks), parents = mt_random_between(random, 0.7, 3);
    for (uint32_t task = 0; task < tasks; task++) {
        for (uint32_t parent = (uint32_t)fmax(task - reach, 0); parent < task; parent++)
            if (mt_random_chance(random, parents / reach))
                depend_on(builder, parent);
        add_task(builder, &stage, 1);
    }
}

struct mt_workload *mt_generate_workflow(struct mt_random *random, uint32_t tasks) {
    struct builder builder = {.random = random, .workload = mt_workload_create("generated")};
    struct mt_error error;
    (mt_random_chance(random, 0.85) ? add_staged_graph : add_random_graph)(&builder, tasks);
    MT_ASSERT(mt_workload_resolve(builder.workload, &error));
    MT_RELEASE(builder.outputs);
    return builder.workload;
}

/* The bandwidth at which the mean transfer takes as long as the mean task at speed 1. */
static double even_bytes_per_us(const struct mt_workload *workload) {
    double bytes = 0, work_us = 1;
    MT_EACH (edge, workload->edges)
        bytes += (double)edge->bytes / (double)workload->edges.count;
    MT_EACH (def, workload->defs)
        work_us += (double)MT_MAX(def->estimate_us, 0) / (double)workload->defs.count;
    return bytes / work_us;
}

struct mt_cluster mt_generate_cluster(struct mt_random *random,
                                      const struct mt_workload *workload) {
    struct mt_cluster cluster = {0};
    bool has_slots = mt_random_chance(random, 0.25), has_steps = mt_random_chance(random, 0.5);
    double hosts = log_uniform(random, 2.3,
                               has_slots                       ? 7
                               : mt_random_chance(random, 0.8) ? 10
                                                               : 40),
           slots = has_slots ? log_uniform(random, 2, 20) : 1,
           range = mt_random_chance(random, 0.25) ? 0 : mt_random_between(random, 0.5, 3),
           mean_speed = 0;
    while (cluster.kinds.count < (size_t)hosts) {
        double doublings = mt_random_between(random, 0, range);
        struct mt_host_kind kind = {.count = 1,
                                    .agents = 1,
                                    .slots =
                                        (uint32_t)fmax(slots / (1 + mt_random_below(random, 2)), 1),
                                    .speed = exp2(has_steps ? round(doublings) : doublings),
                                    .memory_bytes = -1};
        MT_PUSH(cluster.kinds, kind);
        mean_speed += kind.speed / floor(hosts);
    }
    if (mt_random_chance(random, 0.9))
        cluster.bytes_per_us =
            even_bytes_per_us(workload) * mean_speed / log_uniform(random, 0.004, 4);
    return cluster;
}
