/* Scenarios in which tasks submit something else in each attempt, and what the run promises then:
 *
 * - A submitted task never runs twice at once, even if its definition is replaced.
 * - The journal calls it succeeded only if it has, with the command that it has now.
 * - Such a task never runs again while every attempt of its submitter wants it unchanged.
 * - When a submitter has succeeded, the run has what that attempt submitted, and nothing else. */
#include "base/hash.h"
#include "model/encoding.h"
#include "simulation.h"

#include <stdio.h>
#include <string.h>

enum { ITEMS = 4 };
/* An attempt submits the array "aN", and perhaps "bN", which follows it element by element. */
enum kind { FIRST, FOLLOWER, KINDS };

struct post {
    uint32_t submitter, attempt;
    enum kind kind;
    uint32_t version, items; /* a bit for each item */
    bool is_granted;
};

static struct {
    MT_VEC(struct post) posts;
    struct mt_map running, successes;
    uint32_t finished[SUBMITTERS], finished_version[SUBMITTERS]; /* items of "aN" that must stay */
} known;

void submitters_invent_jobs(void) {
    known.posts.count = 0;
    mt_map_release(&known.running);
    mt_map_release(&known.successes);
    memset(known.finished, 0, sizeof known.finished);
    mt_buf_printf(&scenario.jobs,
                  "[{\"id\": \"p\", \"array\": \"0-%d\", \"command\": \"true\", "
                  "\"retries\": 3}]",
                  SUBMITTERS - 1);
}

static void post(struct post post) {
    mt_buf text = {0};
    mt_buf_printf(&text, "[{\"id\": \"%c%u\", \"command\": [\"true\", \"%u\"], \"items\": [",
                  'a' + post.kind, post.submitter, post.version);
    for (uint32_t item = 0; item < ITEMS; item++)
        if (post.items >> item & 1)
            mt_buf_printf(&text, "%u,", item);
    mt_buf_add_text(&text, "]");
    if (post.kind == FOLLOWER)
        mt_buf_printf(&text, ", \"after_each\": {\"id\": \"a%u\", \"on\": \"item\"}",
                      post.submitter);
    mt_buf_add_text(&text, "}]");
    char id[16];
    snprintf(id, sizeof id, "p.%u", post.submitter);
    request_as_task(id, post.attempt, mt_buf_text(&text), (uint32_t)known.posts.count);
    MT_PUSH(known.posts, post);
    MT_RELEASE(text);
}

static void submit(uint32_t submitter, uint32_t attempt) {
    struct post first = {submitter, attempt, FIRST, below(4) == 0, 0, false};
    first.items = below(1 << ITEMS);
    first.items |= below(1 << ITEMS);
    bool is_edited = first.version != known.finished_version[submitter];
    known.finished[submitter] &= is_edited ? 0 : first.items;
    post(first);
    first.kind = FOLLOWER;
    if (below(4) > 0)
        post(first);
}

/* An attempt whose start was never recorded shares its number with the next. */
static const struct post *post_of(uint32_t submitter, uint32_t attempt, enum kind kind) {
    for (size_t i = known.posts.count; i-- > 0;) {
        const struct post *post = &known.posts.at[i];
        if (post->submitter == submitter && post->attempt == attempt && post->kind <= kind)
            return post->kind == kind ? post : NULL;
    }
    return NULL;
}

static uint64_t name_of(const char *id, const char *item) {
    return mt_hash_pair(mt_hash_text(id), mt_hash_text(item));
}

static uint32_t version_of(struct mt_reader command) {
    struct mt_words args = mt_command_decode(command).args;
    mt_words_next(&args);
    return (uint32_t)(*args.at - '0');
}

static const char *item_of(const struct mt_def *def, uint32_t task) {
    return def->array->items.at[task - def->first_task];
}

void submitters_process_starts(const struct mt_def *def, struct mt_ticket ticket) {
    if (!def->is_submitted) {
        submit(ticket.task, ticket.attempt);
        return;
    }
    const char *item = item_of(def, ticket.task);
    expect(mt_map_tally(&known.running, name_of(def->id, item)) == 0,
           "%s runs twice at once for the item %s", def->id, item);
    expect(def->id[0] != 'a' || !(known.finished[def->id[1] - '0'] >> (*item - '0') & 1),
           "%s had succeeded for the item %s", def->id, item);
}

void submitters_process_ends(const struct mt_def *def, struct mt_ticket ticket) {
    if (def->is_submitted)
        mt_map_remove(&known.running, name_of(def->id, item_of(def, ticket.task)));
}

void submitters_process_succeeded(const struct mt_def *def, struct mt_ticket ticket) {
    if (def->is_submitted)
        mt_map_put(&known.successes,
                   name_of(def->id, item_of(def, ticket.task)) +
                       version_of(mt_reader_of(def->command, def->command_size)),
                   0);
    /* Unlike a real task, this one has not waited for its answer. */
    else if (!post_of(ticket.task, ticket.attempt, FIRST)->is_granted)
        known.finished[ticket.task] = 0;
}

void submitters_granted(uint32_t number, const struct mt_workload *workload) {
    known.posts.at[number].is_granted = true;
    MT_EACH (def, workload->defs)
        tally->definitions_withdrawn += def->is_withdrawn;
}

static const struct mt_past_def *def_named(const struct mt_history *history, enum kind kind,
                                           uint32_t submitter) {
    const struct mt_past_def *found = NULL;
    MT_EACH (def, history->defs) {
        if (def->record.id[0] != (char)('a' + kind) || def->record.id[1] != (char)('0' + submitter))
            continue;
        expect(!found, "the journal has %s twice", def->record.id);
        found = def;
    }
    return found;
}

/* Returns a bit for each of its items, and in `*finished` for each that has succeeded. */
static uint32_t check_items(const struct mt_history *history, const struct mt_past_def *def,
                            uint32_t *finished) {
    uint32_t items = 0;
    MT_EACH (item, def->items) {
        enum mt_state state = mt_history_state(history, def->record.first_task + item->position);
        uint64_t key = name_of(def->record.id, item->text) + version_of(def->record.command);
        expect(state != MT_SUCCEEDED || mt_map_get(&known.successes, key) != MT_NONE,
               "%s is recorded as succeeded for the item %s, and has not", def->record.id,
               item->text);
        items |= 1U << (*item->text - '0');
        *finished |= (uint32_t)(state == MT_SUCCEEDED) << (*item->text - '0');
    }
    return items;
}

static void check_submitted(const struct mt_history *history, uint32_t submitter, enum kind kind,
                            bool is_complete) {
    const struct mt_past_def *def = def_named(history, kind, submitter);
    uint32_t finished = 0, items = def ? check_items(history, def, &finished) : 0;
    if (kind == FIRST) {
        expect((known.finished[submitter] & ~finished) == 0, "a success of a%u was lost",
               submitter);
        tally->submitted_successes_kept += known.finished[submitter] != 0;
        /* A submission may be in a journal that was cut before the definitions that follow it. */
        known.finished[submitter] = is_complete ? finished : known.finished[submitter];
        if (def && is_complete)
            known.finished_version[submitter] = version_of(def->record.command);
    }
    struct mt_attempt_record last = mt_history_task(history, submitter);
    if (last.state != MT_SUCCEEDED || !is_complete)
        return;
    const struct post *post = post_of(submitter, last.attempt, kind);
    expect(def || !post || !post->is_granted, "a submission of p.%u was lost", submitter);
    expect(!def ||
               (post && post->items == items && post->version == version_of(def->record.command)),
           "%s is not what p.%u submitted last", def->record.id, submitter);
}

void submitters_end_session(const struct mt_history *history) {
    mt_map_release(&known.running);
    bool is_complete = history->stop.reason != MT_STOP_NONE;
    for (uint32_t submitter = 0; history->has_run && submitter < SUBMITTERS; submitter++)
        for (enum kind kind = FIRST; kind < KINDS; kind++)
            check_submitted(history, submitter, kind, is_complete);
    for (uint32_t task = 0; scenario.is_calm && task < history->task_count; task++)
        expect(mt_history_state(history, task) == MT_SUCCEEDED,
               "task %u is left unfinished by a calm session", task);
}
