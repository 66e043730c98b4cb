#include "journal/withdrawals.h"

#include "base/map.h"

void mt_put_withdrawn(mt_buf *out, struct mt_span tasks) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_WITHDRAWN);
    mt_put_uint(out, tasks.def);
    mt_put_uint(out, tasks.first_task);
    mt_put_uint(out, tasks.count);
    mt_record_end(out, begun_at);
}

void mt_put_moved(mt_buf *out, struct mt_move move) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_MOVED);
    mt_put_uint(out, move.from);
    mt_put_uint(out, move.to);
    mt_put_uint(out, move.count);
    mt_record_end(out, begun_at);
}

void mt_put_revised(mt_buf *out) {
    mt_record_end(out, mt_record_begin(out, MT_RECORD_REVISED));
}

bool mt_record_hides_tasks(enum mt_record_type type, struct mt_reader body) {
    return type == MT_RECORD_WITHDRAWN ||
           (type == MT_RECORD_GROWN && mt_get_grown(&body).spare > 0);
}

/* A withdrawn definition, or the spare ids behind one. */
struct gap {
    uint32_t def, first_task, count;
    bool is_spare;
    uint32_t tasks_before; /* in the gaps before it */
    uint32_t defs_so_far;  /* withdrawn, with this one */
};

struct translation {
    mt_buf *out;
    MT_VEC(struct gap) gaps;      /* ascending */
    MT_VEC(struct mt_move) moves; /* ascending by `from` */
    uint32_t session;
    double busy_us, cpu_us; /* of the session's attempts that are left out */
    struct mt_hidden hidden;
};

/* How many of the ascending `items` have a 32-bit field, at `field_offset`, that is below `value`.
 */
static size_t count_below(const void *items, size_t count, size_t size, size_t field_offset,
                          uint64_t value) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (*(const uint32_t *)((const char *)items + middle * size + field_offset) < value)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

#define COUNT_BELOW(vec, field, value)                                                             \
    count_below((vec).at, (vec).count, sizeof *(vec).at, offsetof(__typeof__(*(vec).at), field),   \
                value)

static uint32_t withdrawn_below(const struct translation *translation, uint64_t def) {
    size_t before = COUNT_BELOW(translation->gaps, def, def);
    const struct gap *gap = before > 0 ? &translation->gaps.at[before - 1] : NULL;
    return gap ? gap->defs_so_far : 0;
}

/* Returns MT_NONE for one that is withdrawn. */
static uint32_t new_def(const struct translation *translation, uint32_t def) {
    uint32_t before = withdrawn_below(translation, def);
    return withdrawn_below(translation, def + 1ULL) > before ? MT_NONE : def - before;
}

/* How many tasks stay among those below `task`. */
static uint32_t staying_below(const struct translation *translation, uint32_t task) {
    size_t before = COUNT_BELOW(translation->gaps, first_task, task);
    const struct gap *gap = before > 0 ? &translation->gaps.at[before - 1] : NULL;
    return gap ? task - gap->tasks_before - MT_MIN(gap->count, task - gap->first_task) : task;
}

/* The task that has this one's result in the end, or MT_NONE. */
static uint32_t new_task(const struct translation *translation, uint32_t task) {
    for (size_t before; (before = COUNT_BELOW(translation->moves, from, task + 1ULL)) > 0;) {
        const struct mt_move *move = &translation->moves.at[before - 1];
        if (task - move->from >= move->count)
            break;
        task += move->to - move->from;
    }
    uint32_t below = staying_below(translation, task);
    return staying_below(translation, task + 1) > below ? below : MT_NONE;
}

static uint32_t get_id(struct mt_reader *in) {
    return (uint32_t)mt_get_at_most(in, MT_MAX_TASKS);
}

static void note_revision_record(struct translation *translation, enum mt_record_type type,
                                 struct mt_reader in) {
    uint32_t first = get_id(&in), second = get_id(&in);
    uint32_t count = (uint32_t)mt_get_at_most(&in, MT_MAX_TASKS - second);
    if (!in.bad && type == MT_RECORD_WITHDRAWN)
        MT_PUSH(translation->gaps,
                (struct gap){.def = first, .first_task = second, .count = count});
    else if (!in.bad && first + count <= second)
        MT_PUSH(translation->moves, (struct mt_move){first, second, count});
}

static int compare_first_fields(const void *a, const void *b) {
    return MT_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static int compare_gaps(const void *a, const void *b) {
    const struct gap *one = a, *other = b;
    return one->def != other->def ? MT_COMPARE(one->def, other->def)
                                  : MT_COMPARE(one->is_spare, other->is_spare);
}

/* An array's last record says which of its ids are still spare. */
static void find_spare_ids(struct translation *translation, struct mt_reader journal,
                           size_t offset) {
    struct mt_map place_of_def = {0};
    enum mt_record_type type;
    struct mt_reader body;
    for (size_t size; (size = mt_record_find(journal, &offset, &type, &body)) > 0; offset += size) {
        if (type != MT_RECORD_GROWN)
            continue;
        struct mt_grown_record grown = mt_get_grown(&body);
        struct gap gap = {grown.def, grown.first_spare, grown.spare, .is_spare = true};
        uint32_t place = mt_map_get(&place_of_def, grown.def);
        if (place < translation->gaps.count) {
            translation->gaps.at[place] = gap;
        } else if (grown.spare > 0) {
            mt_map_put(&place_of_def, grown.def, (uint32_t)translation->gaps.count);
            MT_PUSH(translation->gaps, gap);
        }
    }
    mt_map_release(&place_of_def);
}

/* Gaps that contradict each other can only come from damage. */
static void order_gaps(struct translation *translation) {
    mt_sort(translation->gaps.at, translation->gaps.count, sizeof(struct gap), compare_gaps);
    size_t kept = 0;
    struct gap last = {.def = MT_NONE};
    MT_EACH (gap, translation->gaps) {
        if ((gap->is_spare ? gap->count == 0 : gap->def == last.def) ||
            gap->first_task < last.first_task + last.count)
            continue;
        gap->defs_so_far = last.defs_so_far + !gap->is_spare;
        gap->tasks_before = last.tasks_before + last.count;
        last = translation->gaps.at[kept++] = *gap;
    }
    translation->gaps.count = kept;
}

/* Returns where the journal's whole revisions end. */
static size_t find_revisions(struct translation *translation, struct mt_reader journal,
                             size_t offset) {
    size_t open_at = SIZE_MAX, gaps = 0, moves = 0;
    enum mt_record_type type;
    struct mt_reader body;
    for (size_t size; (size = mt_record_find(journal, &offset, &type, &body)) > 0; offset += size) {
        if (type == MT_RECORD_WITHDRAWN && open_at == SIZE_MAX) {
            open_at = offset;
            gaps = translation->gaps.count;
            moves = translation->moves.count;
        }
        if (type == MT_RECORD_WITHDRAWN || type == MT_RECORD_MOVED)
            note_revision_record(translation, type, body);
        /* An attempt shows that the revision was whole, where damage took its last record. */
        if (type == MT_RECORD_REVISED || type == MT_RECORD_START || type == MT_RECORD_END)
            open_at = SIZE_MAX;
    }
    if ((translation->hidden.is_cut = open_at != SIZE_MAX)) {
        translation->gaps.count = gaps;
        translation->moves.count = moves;
    }
    mt_sort(translation->moves.at, translation->moves.count, sizeof(struct mt_move),
            compare_first_fields);
    return MT_MIN(open_at, journal.left);
}

/* Writes a record of these leading numbers, followed by `rest`. */
static void put_record(mt_buf *out, enum mt_record_type type, const uint32_t *numbers, size_t count,
                       struct mt_reader rest) {
    enum { LONGEST_REST = (1 << 23) - 64 }; /* so that it still fits a record */
    if (rest.bad || rest.left > LONGEST_REST)
        return;
    size_t begun_at = mt_record_begin(out, type);
    for (size_t i = 0; i < count; i++)
        mt_put_uint(out, numbers[i]);
    mt_buf_add(out, rest.at, rest.left);
    mt_record_end(out, begun_at);
}

static void translate_attempt(struct translation *translation, enum mt_record_type type,
                              struct mt_reader in) {
    struct mt_attempt_record attempt = mt_get_attempt(&in, type);
    if (in.bad)
        return;
    if ((attempt.task = new_task(translation, attempt.task)) != MT_NONE) {
        mt_put_attempt(translation->out, type, &attempt);
    } else if (attempt.session == translation->session) {
        translation->hidden.has_attempts = true;
        if (attempt.end_us != MT_NO_TIME && attempt.slots > 0) {
            translation->busy_us += (double)(attempt.end_us - attempt.start_us) * attempt.slots;
            translation->cpu_us += (double)MT_MAX(attempt.cpu_us, 0);
        }
    }
}

static void translate_edges(const struct translation *translation, struct mt_reader in) {
    struct mt_list_record list = mt_get_list(&in);
    uint32_t def = new_def(translation, list.def);
    if (def == MT_NONE || in.bad)
        return;
    mt_buf *out = translation->out;
    struct mt_open_list open = mt_list_begin(out, MT_RECORD_EDGES, def, list.position);
    for (size_t i = 0; i < MT_ENTRIES_PER_RECORD && list.entries.left > 0; i++) {
        mt_put_uint(out, mt_get_u32(&list.entries));
        mt_put_uint(out, new_def(translation, get_id(&list.entries)));
        uint32_t from_task = get_id(&list.entries);
        mt_put_uint(out, from_task > 0 ? staying_below(translation, from_task - 1) + 1 : 0);
    }
    mt_list_end(out, open);
}

static void translate_grown(const struct translation *translation, struct mt_grown_record grown) {
    grown.def = grown.def == MT_NONE ? MT_NONE : new_def(translation, grown.def);
    grown.spare = 0;
    if (grown.def != MT_NONE)
        mt_put_grown(translation->out, grown);
}

/* For a record that starts with a first task and a count. What it says of a success goes along. */
static void translate_span(const struct translation *translation, enum mt_record_type type,
                           struct mt_reader in) {
    uint32_t first = get_id(&in), count = get_id(&in), end = first + count;
    uint32_t span[] = {staying_below(translation, first), staying_below(translation, end)};
    span[1] -= span[0];
    if (span[1] > 0 || count == 0)
        put_record(translation->out, type, span, 2, in);
    size_t index = COUNT_BELOW(translation->moves, from, first + 1ULL);
    for (index -= index > 0; type != MT_RECORD_MARK && index < translation->moves.count &&
                             translation->moves.at[index].from < end;
         index++) {
        const struct mt_move *move = &translation->moves.at[index];
        for (uint32_t task = MT_MAX(first, move->from);
             task < MT_MIN(end, move->from + move->count); task++)
            if ((span[0] = new_task(translation, task)) != MT_NONE)
                put_record(translation->out, type, (uint32_t[]){span[0], 1}, 2, in);
    }
}

/* The switch has no default, so that the compiler asks about each new type of record. Returns
 * false if the record stays as it is. */
static bool translate(struct translation *translation, enum mt_record_type type,
                      struct mt_reader in) {
    uint32_t ids[2];
    switch (type) {
    case MT_RECORD_START:
    case MT_RECORD_END:
    case MT_RECORD_EARLIER:
        translate_attempt(translation, type, in);
        return true;
    case MT_RECORD_DEF:
        ids[0] = new_def(translation, get_id(&in));
        ids[1] = staying_below(translation, get_id(&in));
        if (ids[0] != MT_NONE)
            put_record(translation->out, type, ids, 2, in);
        return true;
    case MT_RECORD_EDGES:
        translate_edges(translation, in);
        return true;
    case MT_RECORD_GROWN:
        translate_grown(translation, mt_get_grown(&in));
        return true;
    /* These start with a definition. */
    case MT_RECORD_RANGES:
    case MT_RECORD_ITEMS:
    case MT_RECORD_COLUMNS:
    case MT_RECORD_JOIN:
    case MT_RECORD_SERIES:
        if ((ids[0] = new_def(translation, get_id(&in))) != MT_NONE)
            put_record(translation->out, type, ids, 1, in);
        return true;
    /* These start with a task. */
    case MT_RECORD_PAUSE:
    case MT_RECORD_USAGE:
        if ((ids[0] = new_task(translation, get_id(&in))) != MT_NONE)
            put_record(translation->out, type, ids, 1, in);
        return true;
    case MT_RECORD_MARK:
    case MT_RECORD_DRIFT:
        translate_span(translation, type, in);
        return true;
    case MT_RECORD_RUN: /* it is written last, with its new totals */
    case MT_RECORD_WITHDRAWN:
    case MT_RECORD_MOVED:
    case MT_RECORD_REVISED:
        return true;
    /* These name no task or definition of this file. */
    case MT_RECORD_EXTENTS:
    case MT_RECORD_WRITTEN:
    case MT_RECORD_CHAIN_EVENT:
    case MT_RECORD_AGENT:
    case MT_RECORD_JOB:
    case MT_RECORD_JOB_USE:
    case MT_RECORD_RETIRED:
    case MT_RECORD_NOTE:
    case MT_RECORD_STOP:
    case MT_RECORD_PREEMPTION:
    case MT_RECORD_SUBMISSION:
    case MT_RECORD_DELIVERED:
    case MT_RECORD_CLOCK:
    case MT_RECORD_OWN_CHANGES:
    case MT_RECORD_CALLS_OUTPUT:
        break;
    }
    return false;
}

/* What the withdrawn tasks have used still belongs to the run's totals. */
static void put_run(const struct translation *translation, mt_buf *out, struct mt_run_record run) {
    run.task_count = staying_below(translation, run.task_count);
    run.def_count -= withdrawn_below(translation, run.def_count);
    run.earlier_busy_ms += (int64_t)MT_MIN(translation->busy_us / 1e3, 0x1p59);
    run.earlier_cpu_ms += (int64_t)MT_MIN(translation->cpu_us / 1e3, 0x1p59);
    mt_put_run(out, &run);
}

struct mt_hidden mt_hide_withdrawn(struct mt_reader journal, size_t header_size, mt_buf *out) {
    mt_buf rest = {0};
    struct translation translation = {.out = &rest};
    journal.left = find_revisions(&translation, journal, header_size);
    find_spare_ids(&translation, journal, header_size);
    order_gaps(&translation);
    struct mt_run_record run = {0};
    enum mt_record_type type;
    struct mt_reader body;
    size_t copied = header_size, offset = header_size;
    for (size_t size; (size = mt_record_find(journal, &offset, &type, &body)) > 0;) {
        mt_buf_add(&rest, journal.at + copied, offset - copied);
        copied = offset + (translate(&translation, type, body) ? size : 0);
        offset += size;
        if (type == MT_RECORD_RUN) {
            run = mt_get_run(&body);
            run.source = body.bad ? NULL : run.source;
            translation.session = run.session;
        }
    }
    mt_buf_add(&rest, journal.at + copied, journal.left - copied);
    MT_RESERVE(*out, header_size + rest.count);
    mt_buf_add(out, journal.at, header_size);
    if (run.source)
        put_run(&translation, out, run);
    mt_buf_add(out, rest.at, rest.count);
    MT_RELEASE(rest);
    MT_RELEASE(translation.gaps);
    MT_RELEASE(translation.moves);
    return translation.hidden;
}
