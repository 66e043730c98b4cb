#include "journal/records.h"

#include "base/fields.h"
#include "model/encoding.h"

#include <string.h>

/* The tags of the records' fields. */
enum {
    TAG_OUTLINE,
    TAG_OWN_CONTENT,
    TAG_ENTRIES,
    TAG_GENERATION,
    TAG_DEPENDENCY_STAMP,
    TAG_SHAPE,
    TAG_CAUSE,
    TAG_FIRST_PART,
    TAG_ORIGIN,
    TAG_OWES_OUTPUT,
    TAG_STAMPS,
    TAG_START_DIR,
    TAG_RUN_DIR,
    TAG_HAS_WAITED,
    TAG_EXCEEDED_MEMORY = 30,
    TAG_EXCEEDED_TIME,
    TAG_ESTIMATE = 60,
};

/* Far above any real value, and low enough that sums of a few cannot overflow. */
#define LARGEST_QUANTITY (INT64_MAX / 8)

static void put_hash_field(mt_buf *out, uint32_t tag, uint64_t hash) {
    size_t begun_at = mt_field_begin(out, tag);
    mt_put_fixed(out, hash, 8);
    mt_field_end(out, begun_at);
}

/* The value is empty if there is no such field. */
static struct mt_reader find_field(struct mt_reader fields, uint32_t tag) {
    for (struct mt_field field; mt_next_field(&fields, &field);)
        if (field.tag == tag)
            return field.value;
    return (struct mt_reader){0};
}

/* A quantity is a time or an amount: never below -1, which stands for none. */
static void put_quantity(mt_buf *out, int64_t value) {
    mt_put_uint(out, (uint64_t)(MT_MIN(MT_MAX(value, -1), LARGEST_QUANTITY - 1) + 1));
}

static int64_t get_quantity(struct mt_reader *in) {
    return (int64_t)mt_get_at_most(in, LARGEST_QUANTITY) - 1;
}

static uint32_t get_task_number(struct mt_reader *in) {
    return (uint32_t)mt_get_at_most(in, MT_MAX_TASKS);
}

static void put_short_text(mt_buf *out, const char *text) {
    if (!text || strlen(text) <= MT_LONGEST_REASON) {
        mt_put_text(out, text);
        return;
    }
    mt_put_uint(out, MT_LONGEST_REASON + 1);
    mt_buf_add(out, text, MT_LONGEST_REASON);
    MT_PUSH(*out, 0);
}

void mt_put_run(mt_buf *out, const struct mt_run_record *run) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_RUN);
    mt_put_uint(out, run->session);
    mt_put_uint(out, run->task_count);
    mt_put_uint(out, run->def_count);
    mt_put_uint(out, run->last_anonymous);
    put_quantity(out, run->began_us);
    put_quantity(out, run->began_wall_clock_us);
    put_quantity(out, run->earlier_busy_ms);
    put_quantity(out, run->earlier_offered_ms);
    put_quantity(out, run->earlier_cpu_ms);
    mt_put_text(out, run->source);
    put_short_text(out, run->name);
    mt_put_uint(out, run->is_simulated);
    mt_put_uint(out, run->is_replay);
    mt_put_text_field(out, TAG_START_DIR, run->start_dir);
    mt_put_text_field(out, TAG_RUN_DIR, run->run_dir);
    mt_record_end(out, begun_at);
}

struct mt_run_record mt_get_run(struct mt_reader *in) {
    struct mt_run_record run;
    run.session = mt_get_counter(in);
    run.task_count = get_task_number(in);
    run.def_count = get_task_number(in);
    run.last_anonymous = mt_get_counter(in);
    run.began_us = get_quantity(in);
    run.began_wall_clock_us = get_quantity(in);
    run.earlier_busy_ms = get_quantity(in);
    run.earlier_offered_ms = get_quantity(in);
    run.earlier_cpu_ms = get_quantity(in);
    run.source = mt_get_text(in);
    run.name = mt_get_text(in);
    run.is_simulated = mt_get_uint(in) != 0;
    run.is_replay = mt_get_uint(in) != 0;
    run.start_dir = mt_field_text((struct mt_field){.value = find_field(*in, TAG_START_DIR)});
    run.run_dir = mt_field_text((struct mt_field){.value = find_field(*in, TAG_RUN_DIR)});
    return run;
}

void mt_put_def(mt_buf *out, const struct mt_def_record *def, const struct mt_draft *outline) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_DEF);
    mt_put_uint(out, def->def);
    mt_put_uint(out, def->first_task);
    mt_put_uint(out, def->task_count);
    mt_put_uint(out, def->last_number);
    mt_put_uint(out, def->generation);
    mt_put_fixed(out, def->key, 8);
    mt_put_fixed(out, def->content, 8);
    mt_put_uint(out, def->elements);
    mt_put_uint(out, def->is_submitted);
    size_t outline_at = mt_field_begin(out, TAG_OUTLINE);
    mt_put_outline(out, outline);
    mt_field_end(out, outline_at);
    if (def->own_content != 0)
        put_hash_field(out, TAG_OWN_CONTENT, def->own_content);
    mt_record_end(out, begun_at);
}

struct mt_def_record mt_get_def(struct mt_reader *in) {
    struct mt_def_record def;
    def.def = get_task_number(in);
    def.first_task = get_task_number(in);
    def.task_count = (uint32_t)mt_get_at_most(in, MT_MAX_TASKS - def.first_task);
    def.last_number = mt_get_counter(in);
    def.generation = mt_get_counter(in);
    def.key = mt_get_fixed(in, 8);
    def.content = mt_get_fixed(in, 8);
    def.elements = (enum mt_elements)mt_get_at_most(in, MT_ELEMENTS_PRODUCT);
    def.is_submitted = mt_get_uint(in) != 0;
    struct mt_reader own_content = find_field(*in, TAG_OWN_CONTENT);
    def.own_content = mt_get_fixed(&own_content, 8);
    struct mt_draft outline = mt_get_outline(find_field(*in, TAG_OUTLINE));
    def.id = outline.id;
    def.category = outline.category;
    def.command = outline.command;
    def.submit_at_us = outline.submit_at_us;
    def.estimate_us = outline.estimate_us;
    def.width = outline.shape.width;
    def.time_limit_us = outline.terms.time_limit_us;
    double memory_bytes = (double)outline.shape.memory_bytes * outline.shape.width;
    def.memory_bytes = (int64_t)MT_MIN(memory_bytes, 0x1p59);
    def.max_parallel = outline.terms.max_parallel;
    def.cpus = outline.shape.cpus;
    def.processes = outline.shape.layout == MT_LAYOUT_SINGLE
                        ? 0
                        : outline.shape.width * MT_MAX(outline.terms.procs_per_node, 1);
    in->bad |= !def.id;
    return def;
}

struct mt_open_list mt_list_begin(mt_buf *out, enum mt_record_type type, uint32_t def,
                                  uint32_t position) {
    size_t record_at = mt_record_begin(out, type);
    mt_put_uint(out, def);
    mt_put_uint(out, position);
    return (struct mt_open_list){record_at, mt_field_begin(out, TAG_ENTRIES)};
}

void mt_list_end(mt_buf *out, struct mt_open_list list) {
    mt_field_end(out, list.entries_at);
    mt_record_end(out, list.record_at);
}

struct mt_list_record mt_get_list(struct mt_reader *in) {
    struct mt_list_record list;
    list.def = get_task_number(in);
    list.position = mt_get_u32(in);
    list.entries = find_field(*in, TAG_ENTRIES);
    return list;
}

enum { AGENT_JOB = 1 };

void mt_put_agent(mt_buf *out, const struct mt_agent_record *agent) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_AGENT);
    mt_put_uint(out, agent->session);
    mt_put_uint(out, agent->rank);
    mt_put_uint(out, agent->slots);
    put_short_text(out, agent->host);
    put_short_text(out, agent->group);
    if (agent->job > 0)
        mt_put_number_field(out, AGENT_JOB, agent->job);
    mt_record_end(out, begun_at);
}

struct mt_agent_record mt_get_agent(struct mt_reader *in) {
    struct mt_agent_record agent;
    agent.session = mt_get_counter(in);
    agent.rank = mt_get_counter(in);
    agent.slots = mt_get_counter(in);
    agent.host = mt_get_text(in);
    agent.group = mt_get_text(in);
    struct mt_reader job = find_field(*in, AGENT_JOB);
    agent.job = job.left > 0 ? (uint32_t)mt_field_number((struct mt_field){AGENT_JOB, job}) : 0;
    return agent;
}

void mt_put_site(mt_buf *out, struct mt_site site) {
    mt_put_uint(out, site.rank);
    mt_put_uint(out, site.output_offset);
    mt_put_uint(out, site.output_bytes + 1); /* so that MT_OUTPUT_TO_END is short */
}

struct mt_site mt_get_site(struct mt_reader *in) {
    struct mt_site site;
    site.rank = mt_get_u32(in);
    site.output_offset = mt_get_at_most(in, LARGEST_QUANTITY);
    site.output_bytes = mt_get_uint(in) - 1;
    return site;
}

static const struct mt_attempt_shape one_slot = {.width = 1, .cpus = 1};

static void put_shape(mt_buf *out, const struct mt_attempt_shape *shape) {
    size_t begun_at = mt_field_begin(out, TAG_SHAPE);
    mt_put_uint(out, shape->layout);
    mt_put_uint(out, shape->width);
    mt_put_uint(out, shape->cpus);
    mt_put_uint(out, shape->gpu_milli);
    put_quantity(out, shape->memory_bytes);
    put_quantity(out, shape->time_limit_us);
    mt_field_end(out, begun_at);
}

static struct mt_attempt_shape get_shape(struct mt_reader in) {
    struct mt_attempt_shape shape;
    shape.layout = (uint32_t)mt_get_at_most(&in, MT_LAYOUT_HOSTS);
    shape.width = mt_get_counter(&in);
    shape.cpus = mt_get_counter(&in);
    shape.gpu_milli = mt_get_counter(&in);
    shape.memory_bytes = get_quantity(&in);
    shape.time_limit_us = get_quantity(&in);
    return shape;
}

/* A field is left out where it has its usual value, so a plain task's record has none. */
static void put_attempt_fields(mt_buf *out, const struct mt_attempt_record *attempt) {
    if (attempt->generation != 1)
        mt_put_number_field(out, TAG_GENERATION, attempt->generation);
    if (attempt->dependency_stamp != 0)
        put_hash_field(out, TAG_DEPENDENCY_STAMP, attempt->dependency_stamp);
    if (memcmp(&attempt->shape, &one_slot, sizeof one_slot) != 0)
        put_shape(out, &attempt->shape);
    if (attempt->exceeded.memory_bytes > 0)
        mt_put_number_field(out, TAG_EXCEEDED_MEMORY, attempt->exceeded.memory_bytes);
    if (attempt->exceeded.time_us > 0)
        mt_put_number_field(out, TAG_EXCEEDED_TIME, attempt->exceeded.time_us);
    if (attempt->estimate_us != 0)
        mt_put_number_field(out, TAG_ESTIMATE, attempt->estimate_us);
    if (attempt->cause != MT_CAUSE_NONE)
        mt_put_number_field(out, TAG_CAUSE, attempt->cause);
    if (attempt->first_part != 0)
        mt_put_number_field(out, TAG_FIRST_PART, attempt->first_part);
    if (attempt->owes_output)
        mt_put_number_field(out, TAG_OWES_OUTPUT, 1);
    if (attempt->has_waited)
        mt_put_number_field(out, TAG_HAS_WAITED, 1);
    if (attempt->stamps.left > 0)
        mt_put_field(out, TAG_STAMPS, attempt->stamps.at, attempt->stamps.left);
}

static void get_attempt_field(struct mt_attempt_record *attempt, struct mt_field field) {
    uint32_t number = (uint32_t)mt_field_number(field) & INT32_MAX;
    if (field.tag == TAG_GENERATION)
        attempt->generation = number;
    else if (field.tag == TAG_DEPENDENCY_STAMP)
        attempt->dependency_stamp = mt_get_fixed(&field.value, 8);
    else if (field.tag == TAG_SHAPE)
        attempt->shape = get_shape(field.value);
    else if (field.tag == TAG_EXCEEDED_MEMORY)
        attempt->exceeded.memory_bytes = mt_field_number(field);
    else if (field.tag == TAG_EXCEEDED_TIME)
        attempt->exceeded.time_us = mt_field_number(field);
    else if (field.tag == TAG_ESTIMATE)
        attempt->estimate_us = MT_MAX(mt_field_number(field), 0);
    else if (field.tag == TAG_CAUSE)
        attempt->cause = number < MT_CAUSE_COUNT ? (enum mt_cause)number : MT_CAUSE_OTHER;
    else if (field.tag == TAG_FIRST_PART)
        attempt->first_part = number;
    else if (field.tag == TAG_OWES_OUTPUT)
        attempt->owes_output = true;
    else if (field.tag == TAG_HAS_WAITED)
        attempt->has_waited = true;
    else if (field.tag == TAG_STAMPS)
        attempt->stamps = field.value;
}

static size_t begin_attempt(mt_buf *out, enum mt_record_type type,
                            const struct mt_attempt_record *attempt) {
    size_t begun_at = mt_record_begin(out, type);
    mt_put_uint(out, attempt->task);
    mt_put_fixed(out, attempt->fingerprint, 8);
    mt_put_uint(out, attempt->attempt);
    mt_put_uint(out, attempt->session);
    mt_put_uint(out, attempt->output_key ^ attempt->task);
    mt_put_uint(out, attempt->slots);
    mt_put_uint(out, attempt->failures);
    mt_put_uint(out, (uint64_t)attempt->crashes << 1 | attempt->is_suspect);
    put_quantity(out, attempt->start_us);
    put_quantity(out, attempt->first_start_us == MT_NO_TIME
                          ? 0
                          : attempt->start_us - attempt->first_start_us);
    mt_put_bytes(out, attempt->sites.at, attempt->sites.left);
    if (type != MT_RECORD_START) {
        mt_put_uint(out, attempt->state);
        mt_put_uint(out, attempt->outcome);
        put_quantity(out, attempt->end_us == MT_NO_TIME ? MT_NO_TIME
                                                        : attempt->end_us - attempt->start_us);
        put_quantity(out, attempt->exit_code);
        mt_put_uint(out, (uint64_t)attempt->signal);
        put_quantity(out, attempt->cpu_us);
        put_quantity(out, attempt->max_rss_bytes < 0 ? -1 : attempt->max_rss_bytes >> 10);
        put_short_text(out, attempt->reason);
    }
    put_attempt_fields(out, attempt);
    return begun_at;
}

void mt_put_attempt(mt_buf *out, enum mt_record_type type,
                    const struct mt_attempt_record *attempt) {
    mt_record_end(out, begin_attempt(out, type, attempt));
}

struct mt_attempt_record mt_get_attempt_head(struct mt_reader *in, enum mt_record_type type) {
    struct mt_attempt_record attempt = {.generation = 1,
                                        .shape = one_slot,
                                        .state = MT_RUNNING,
                                        .outcome = MT_OUTCOME_INTERRUPTED,
                                        .end_us = MT_NO_TIME,
                                        .exit_code = -1,
                                        .cpu_us = -1,
                                        .max_rss_bytes = -1};
    attempt.task = (uint32_t)mt_get_at_most(in, MT_MAX_TASKS - 1);
    attempt.fingerprint = mt_get_fixed(in, 8);
    attempt.attempt = mt_get_counter(in);
    attempt.session = mt_get_counter(in);
    attempt.output_key = mt_get_u32(in) ^ attempt.task;
    attempt.slots = mt_get_u32(in);
    attempt.failures = mt_get_counter(in);
    uint32_t crashes = mt_get_u32(in);
    attempt.crashes = crashes >> 1;
    attempt.is_suspect = crashes & 1;
    attempt.start_us = get_quantity(in);
    int64_t since_first_us = get_quantity(in);
    attempt.first_start_us = MT_MAX(attempt.start_us - MT_MAX(since_first_us, 0), MT_NO_TIME);
    attempt.sites = mt_get_bytes(in);
    if (type == MT_RECORD_START)
        return attempt;
    attempt.state = (enum mt_state)mt_get_at_most(in, MT_STATE_COUNT - 1);
    attempt.outcome = (enum mt_outcome)mt_get_at_most(in, MT_OUTCOME_COUNT - 1);
    int64_t run_us = get_quantity(in);
    attempt.end_us = run_us == MT_NO_TIME ? MT_NO_TIME : attempt.start_us + run_us;
    attempt.exit_code = (int)((int64_t)mt_get_at_most(in, INT32_MAX) - 1);
    attempt.signal = (int)mt_get_at_most(in, UINT8_MAX);
    attempt.cpu_us = get_quantity(in);
    int64_t max_rss_kib = (int64_t)mt_get_at_most(in, LARGEST_QUANTITY >> 10) - 1;
    attempt.max_rss_bytes = max_rss_kib < 0 ? -1 : max_rss_kib << 10;
    attempt.reason = mt_get_optional_text(in);
    return attempt;
}

struct mt_attempt_record mt_get_attempt(struct mt_reader *in, enum mt_record_type type) {
    struct mt_attempt_record attempt = mt_get_attempt_head(in, type);
    for (struct mt_field field; mt_next_field(in, &field);)
        get_attempt_field(&attempt, field);
    return attempt;
}

struct mt_exceeded mt_attempt_exceeded(const struct mt_attempt_record *attempt) {
    struct mt_exceeded exceeded = attempt->exceeded;
    if (attempt->cause == MT_CAUSE_MEMORY_LIMIT)
        exceeded.memory_bytes = MT_MAX(exceeded.memory_bytes, attempt->shape.memory_bytes);
    if (attempt->cause == MT_CAUSE_TIME_LIMIT)
        exceeded.time_us = MT_MAX(exceeded.time_us, attempt->shape.time_limit_us);
    return exceeded;
}

bool mt_next_attempt(struct mt_reader *records, struct mt_attempt_record *attempt) {
    enum mt_record_type type;
    struct mt_reader body;
    size_t size = mt_record_parse(*records, &type, &body);
    if (size == 0)
        return false;
    *attempt = mt_get_attempt(&body, type);
    *records = mt_reader_of(records->at + size, records->left - size);
    return true;
}

uint32_t mt_attempt_next_first_part(const struct mt_attempt_record *attempt) {
    bool has_begun = attempt->cpu_us >= 0 || attempt->end_us == MT_NO_TIME ||
                     attempt->outcome == MT_OUTCOME_LOST;
    bool was_cut_short = has_begun && attempt->outcome != MT_OUTCOME_FAILED &&
                         attempt->outcome != MT_OUTCOME_SUCCEEDED;
    return attempt->first_part != 0 ? attempt->first_part : was_cut_short ? attempt->attempt : 0;
}

void mt_put_retired(mt_buf *out, const struct mt_attempt_record *attempt,
                    const struct mt_origin *origin) {
    size_t begun_at = begin_attempt(out, MT_RECORD_RETIRED, attempt);
    size_t origin_at = mt_field_begin(out, TAG_ORIGIN);
    mt_put_uint(out, origin->retired_in);
    mt_put_fixed(out, origin->key, 8);
    mt_put_fixed(out, origin->content, 8);
    mt_put_uint(out, origin->anonymous_id);
    mt_put_uint(out, origin->item_number);
    mt_put_uint(out, origin->item_key);
    mt_put_uint(out, origin->rival);
    mt_put_uint(out, origin->names_files);
    mt_field_end(out, origin_at);
    mt_record_end(out, begun_at);
}

struct mt_origin mt_get_origin(struct mt_reader *in) {
    mt_get_attempt_head(in, MT_RECORD_RETIRED);
    struct mt_reader value = find_field(*in, TAG_ORIGIN);
    struct mt_origin origin;
    origin.retired_in = mt_get_counter(&value);
    origin.key = mt_get_fixed(&value, 8);
    origin.content = mt_get_fixed(&value, 8);
    origin.anonymous_id = mt_get_counter(&value);
    origin.item_number = mt_get_counter(&value);
    origin.item_key = mt_get_uint(&value);
    origin.rival = mt_get_uint(&value);
    origin.names_files = mt_get_uint(&value) != 0;
    in->bad |= value.bad;
    return origin;
}

/* These amounts can be negative, since a record alone does not show that its task was suspended. */
static void put_amount(mt_buf *out, double amount) {
    mt_put_int(out, (int64_t)MT_MAX(MT_MIN(amount, 0x1p62), -0x1p62));
}

void mt_put_delivered(mt_buf *out, uint64_t fingerprint, uint32_t attempt) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_DELIVERED);
    mt_put_fixed(out, fingerprint, 8);
    mt_put_uint(out, attempt);
    mt_record_end(out, begun_at);
}

void mt_put_usage(mt_buf *out, struct mt_usage_record record) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_USAGE);
    mt_put_uint(out, record.task);
    put_amount(out, record.usage.slot_us);
    put_amount(out, record.usage.cpu_us);
    mt_record_end(out, begun_at);
}

struct mt_usage_record mt_get_usage(struct mt_reader *in) {
    struct mt_usage_record record = {.task = get_task_number(in)};
    record.usage.slot_us = (double)mt_get_int(in);
    record.usage.cpu_us = (double)mt_get_int(in);
    return record;
}

void mt_put_mark(mt_buf *out, const struct mt_mark_record *mark) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_MARK);
    mt_put_uint(out, mark->first_task);
    mt_put_uint(out, mark->count);
    mt_put_uint(out, mark->state);
    put_short_text(out, mark->reason);
    mt_record_end(out, begun_at);
}

struct mt_mark_record mt_get_mark(struct mt_reader *in) {
    struct mt_mark_record mark;
    mark.first_task = get_task_number(in);
    mark.count = (uint32_t)mt_get_at_most(in, MT_MAX_TASKS - mark.first_task);
    mark.state = (enum mt_state)mt_get_at_most(in, MT_STATE_COUNT - 1);
    mark.reason = mt_get_text(in);
    return mark;
}

void mt_put_note(mt_buf *out, int64_t time_us, const char *text) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_NOTE);
    put_quantity(out, time_us);
    put_short_text(out, text);
    mt_record_end(out, begun_at);
}

void mt_put_clock(mt_buf *out, int64_t time_us) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_CLOCK);
    put_quantity(out, time_us);
    mt_record_end(out, begun_at);
}

void mt_put_grown(mt_buf *out, struct mt_grown_record grown) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_GROWN);
    mt_put_uint(out, grown.def);
    mt_put_uint(out, grown.task_count);
    if (grown.spare > 0) {
        mt_put_uint(out, grown.first_spare);
        mt_put_uint(out, grown.spare);
    }
    mt_record_end(out, begun_at);
}

struct mt_grown_record mt_get_grown(struct mt_reader *in) {
    struct mt_grown_record grown = {.def = get_task_number(in)};
    grown.task_count = get_task_number(in);
    if (in->left > 0) {
        grown.first_spare = get_task_number(in);
        grown.spare = (uint32_t)mt_get_at_most(in, MT_MAX_TASKS - grown.first_spare);
    }
    return in->bad ? (struct mt_grown_record){.def = MT_NONE} : grown;
}

void mt_put_stop(mt_buf *out, const struct mt_stop_record *stop) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_STOP);
    mt_put_uint(out, stop->reason);
    put_quantity(out, stop->time_us);
    mt_put_uint(out, stop->finished);
    mt_record_end(out, begun_at);
}

struct mt_stop_record mt_get_stop(struct mt_reader *in) {
    struct mt_stop_record stop;
    stop.reason = (enum mt_stop_reason)mt_get_at_most(in, MT_STOP_COUNT - 1);
    stop.time_us = get_quantity(in);
    stop.finished = mt_get_u32(in);
    return stop;
}

void mt_put_preemption(mt_buf *out, const struct mt_preemption_record *preemption) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_PREEMPTION);
    mt_put_uint(out, preemption->suspensions);
    put_quantity(out, preemption->overhead_us);
    mt_record_end(out, begun_at);
}

struct mt_preemption_record mt_get_preemption(struct mt_reader *in) {
    struct mt_preemption_record preemption;
    preemption.suspensions = mt_get_u32(in);
    preemption.overhead_us = get_quantity(in);
    return preemption;
}

void mt_put_pause(mt_buf *out, struct mt_pause_record pause) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_PAUSE);
    mt_put_uint(out, pause.task);
    put_quantity(out, pause.time_us);
    mt_put_uint(out, pause.is_paused);
    mt_record_end(out, begun_at);
}

struct mt_pause_record mt_get_pause(struct mt_reader *in) {
    struct mt_pause_record pause = {.task = (uint32_t)mt_get_at_most(in, MT_MAX_TASKS - 1)};
    pause.time_us = get_quantity(in);
    pause.is_paused = mt_get_at_most(in, 1);
    return pause;
}
