#include "rank0/deliveries.h"

#include "base/hash.h"
#include "os/file_state.h"
#include "os/worker.h"
#include "rank0/output_paths.h"
#include "rundir/shared_files.h"

/* The attempts of one checkpointing task since it was first cut short. */
struct parts {
    uint32_t first;
    mt_buf records;
};

struct delivery {
    uint32_t task, attempt;
    uint64_t owner;
    mt_buf attempts;
    mt_pieces pieces;
    bool replaces; /* what the task had delivered as a failure */
    bool is_owed;  /* its task does not wait for it */
};

typedef MT_VEC(struct delivery) delivery_list;

struct mt_deliveries {
    struct mt_worker *worker;
    mt_delivered_fn *on_delivered;
    void *context;
    struct mt_delivery_setting setting;
    struct mt_output_paths *paths;
    struct mt_map parts_of_task;
    MT_VEC(struct parts) parts;
    /* By task: the streams that its latest order has it write by itself, until that has ended. */
    struct mt_map writes_directly;
    /* By the hash of a shared path: the task that wrote the file by itself, or SEVERAL. */
    struct mt_map earlier_writers;
    struct mt_map delivered_failures; /* by task; one that a bad host failed runs again */
    delivery_list waiting;
    struct mt_map owed;   /* by task: the attempt whose output was put off */
    struct mt_map to_cut; /* fingerprints */
    mt_buf paid;          /* records for the journal */
    bool is_cutting;
    struct mt_error debt, cut_failure;

    /* The thread's, while it works. */
    struct mt_shared_files files;
    delivery_list working;
    mt_pieces pieces;
    struct mt_map replaced;
    bool has_cut;
    struct mt_error error;
};

enum { SEVERAL = MT_MAX_TASKS + 1 };

struct mt_deliveries *mt_deliveries_create(struct mt_loop *loop, mt_delivered_fn *on_delivered,
                                           void *context) {
    struct mt_deliveries *deliveries = mt_alloc(1, sizeof *deliveries);
    deliveries->worker = mt_worker_create(loop);
    deliveries->on_delivered = on_delivered;
    deliveries->context = context;
    return deliveries;
}

static void release_delivery(struct delivery *delivery) {
    MT_EACH (piece, delivery->pieces)
        free(piece->path);
    MT_RELEASE(delivery->pieces);
    MT_RELEASE(delivery->attempts);
}

void mt_deliveries_destroy(struct mt_deliveries *deliveries) {
    mt_worker_destroy(deliveries->worker);
    mt_output_paths_destroy(deliveries->paths);
    mt_shared_files_close(&deliveries->files);
    MT_EACH (parts, deliveries->parts)
        MT_RELEASE(parts->records);
    MT_EACH (delivery, deliveries->waiting)
        release_delivery(delivery);
    MT_RELEASE(deliveries->parts);
    MT_RELEASE(deliveries->waiting);
    MT_RELEASE(deliveries->working);
    MT_RELEASE(deliveries->pieces);
    mt_map_release(&deliveries->parts_of_task);
    mt_map_release(&deliveries->writes_directly);
    mt_map_release(&deliveries->earlier_writers);
    mt_map_release(&deliveries->delivered_failures);
    mt_map_release(&deliveries->owed);
    mt_map_release(&deliveries->to_cut);
    MT_RELEASE(deliveries->paid);
    free(deliveries);
}

static const struct mt_def *def_of(const struct mt_deliveries *deliveries, uint32_t task) {
    return mt_sched_def_of(deliveries->setting.sched, task);
}

static struct parts *parts_of(const struct mt_deliveries *deliveries, uint32_t task) {
    uint32_t index = mt_map_get(&deliveries->parts_of_task, task);
    return index == MT_NONE ? NULL : &deliveries->parts.at[index];
}

uint32_t mt_deliveries_first_part(const struct mt_deliveries *deliveries, uint32_t task) {
    const struct parts *parts = parts_of(deliveries, task);
    return parts ? parts->first : 0;
}

struct mt_reader mt_deliveries_parts(const struct mt_deliveries *deliveries, uint32_t task) {
    const struct parts *parts = parts_of(deliveries, task);
    return parts ? mt_reader_of(parts->records.at, parts->records.count) : (struct mt_reader){0};
}

static void add_part(struct mt_deliveries *deliveries, const struct mt_attempt_record *attempt) {
    if (!parts_of(deliveries, attempt->task)) {
        mt_map_put(&deliveries->parts_of_task, attempt->task, (uint32_t)deliveries->parts.count);
        MT_PUSH(deliveries->parts, (struct parts){.first = attempt->attempt});
    }
    mt_put_attempt(&parts_of(deliveries, attempt->task)->records, MT_RECORD_EARLIER, attempt);
}

void mt_deliveries_reopen(struct mt_deliveries *deliveries, uint32_t task, uint32_t attempt) {
    struct parts *parts = parts_of(deliveries, task);
    if (!parts)
        return;
    struct mt_reader in = mt_reader_of(parts->records.at, parts->records.count);
    size_t kept = 0;
    for (struct mt_attempt_record part; mt_next_attempt(&in, &part) && part.attempt < attempt;)
        kept = parts->records.count - in.left;
    parts->records.count = kept;
    if (kept == 0)
        mt_map_remove(&deliveries->parts_of_task, task);
}

bool mt_deliveries_owe(const struct mt_deliveries *deliveries, uint32_t task) {
    return mt_map_get(&deliveries->owed, task) != MT_NONE;
}

void mt_deliveries_note_end(struct mt_deliveries *deliveries,
                            const struct mt_attempt_record *attempt) {
    mt_deliveries_forget_order(deliveries, attempt->task);
    if (attempt->state != MT_SUCCEEDED && mt_attempt_next_first_part(attempt) != 0 &&
        def_of(deliveries, attempt->task)->terms->preempt == MT_PREEMPT_CHECKPOINT)
        add_part(deliveries, attempt);
}

bool mt_deliveries_is_shared(const struct mt_deliveries *deliveries, uint32_t task,
                             enum mt_stream stream) {
    return mt_output_is_shared(deliveries->paths, task, stream);
}

bool mt_deliveries_concern(struct mt_deliveries *deliveries, uint32_t task) {
    mt_output_paths_scan(deliveries->paths);
    return mt_output_paths_concern(deliveries->paths, def_of(deliveries, task));
}

bool mt_deliveries_append_for(struct mt_deliveries *deliveries, const struct mt_def *def) {
    if (def->task_count == 0 || !mt_deliveries_concern(deliveries, def->first_task))
        return false;
    struct mt_command command = mt_command_decode(mt_reader_of(def->command, def->command_size));
    bool appends = false;
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        appends |= command.forwards[kind].size > 0;
    for (uint32_t i = 0; !appends && i < def->task_count; i++)
        appends = mt_deliveries_is_shared(deliveries, def->first_task + i, MT_STDOUT) ||
                  mt_deliveries_is_shared(deliveries, def->first_task + i, MT_STDERR);
    return appends;
}

void mt_deliveries_fill_order(struct mt_deliveries *deliveries, struct mt_order *order) {
    uint32_t task = order->ticket.task, direct = 0;
    order->checkpoints = def_of(deliveries, task)->terms->preempt == MT_PREEMPT_CHECKPOINT;
    order->is_continued = order->checkpoints && parts_of(deliveries, task);
    if (!mt_deliveries_concern(deliveries, task))
        return;
    mt_map_remove(&deliveries->owed, task); /* a failure that a bad host caused */
    for (enum mt_stream stream = 0; stream < MT_STREAM_COUNT; stream++) {
        order->captures_file[stream] = mt_output_is_shared(deliveries->paths, task, stream);
        direct |= (uint32_t)!order->captures_file[stream] << stream;
    }
    mt_map_put(&deliveries->writes_directly, task, direct);
}

void mt_deliveries_forget_order(struct mt_deliveries *deliveries, uint32_t task) {
    if (deliveries->writes_directly.count > 0)
        mt_map_remove(&deliveries->writes_directly, task);
}

static bool is_captured(const struct mt_deliveries *deliveries, uint32_t task, uint32_t stream) {
    uint32_t direct = mt_map_get(&deliveries->writes_directly, task);
    return mt_output_is_shared(deliveries->paths, task, (enum mt_stream)stream) &&
           (direct == MT_NONE || !(direct >> stream & 1));
}

struct making {
    struct mt_deliveries *deliveries;
    const struct mt_attempt_record *attempt;
    struct delivery *delivery;
};

/* A task's stdout and stderr are wanted however it ended, its forwarded data only on success. */
static void make_piece(void *context, struct mt_destination destination) {
    const struct making *making = context;
    const struct mt_attempt_record *attempt = making->attempt;
    bool is_forward = destination.stream >= MT_STREAM_FORWARD;
    bool is_shared =
        !is_forward && is_captured(making->deliveries, attempt->task, destination.stream);
    /* What is owed is wanted even if an edit has left the file to this task alone. */
    if (is_forward ? attempt->outcome != MT_OUTCOME_SUCCEEDED : !is_shared && !attempt->owes_output)
        return;
    MT_PUSH(making->delivery->pieces,
            (struct mt_piece){.path = mt_strdup(destination.path),
                              .owner = attempt->fingerprint,
                              .stream = destination.stream,
                              .may_empty = !mt_output_paths_is_forwarded_to(
                                               making->deliveries->paths, destination.path) &&
                                           is_shared});
}

bool mt_deliveries_add(struct mt_deliveries *deliveries, const struct mt_attempt_record *attempt) {
    struct delivery delivery = {
        .task = attempt->task, .attempt = attempt->attempt, .owner = attempt->fingerprint};
    mt_output_paths_visit(deliveries->paths, attempt->task, attempt->attempt, make_piece,
                          &(struct making){deliveries, attempt, &delivery});
    if (delivery.pieces.count == 0)
        return false;
    const struct parts *parts = parts_of(deliveries, attempt->task);
    if (parts)
        mt_buf_add(&delivery.attempts, parts->records.at, parts->records.count);
    mt_put_attempt(&delivery.attempts, MT_RECORD_END, attempt);
    MT_EACH (piece, delivery.pieces)
        piece->attempts = mt_reader_of(delivery.attempts.at, delivery.attempts.count);
    delivery.replaces = mt_map_get(&deliveries->delivered_failures, attempt->task) != MT_NONE;
    if (attempt->outcome != MT_OUTCOME_SUCCEEDED)
        mt_map_put(&deliveries->delivered_failures, attempt->task, 0);
    MT_PUSH(deliveries->waiting, delivery);
    return true;
}

static uint32_t earlier_writer(const struct mt_deliveries *deliveries, const char *path) {
    uint32_t task = mt_map_get(&deliveries->earlier_writers, mt_hash_text(path));
    return task != MT_NONE ? task : mt_output_paths_first_user(deliveries->paths, path);
}

static bool is_writing(const struct mt_deliveries *deliveries, uint32_t writer) {
    return mt_map_get(&deliveries->writes_directly, writer) != MT_NONE;
}

/* A submission can make a file shared while its first user is still writing to it. */
static bool is_blocked(const struct mt_deliveries *deliveries, uint32_t task, const char *path) {
    uint32_t writer = earlier_writer(deliveries, path);
    return writer < SEVERAL && writer != task && is_writing(deliveries, writer);
}

static bool must_wait(const struct mt_deliveries *deliveries, const struct delivery *delivery) {
    MT_EACH (piece, delivery->pieces)
        if (is_blocked(deliveries, delivery->task, piece->path))
            return true;
    return false;
}

/* The first user may be waiting for the task, or for its dependents. So the task goes on without
 * the pieces that are blocked, which are returned. */
static struct delivery put_off(struct mt_deliveries *deliveries, struct delivery *delivery) {
    struct delivery owed = {.task = delivery->task,
                            .attempt = delivery->attempt,
                            .owner = delivery->owner,
                            .is_owed = true};
    mt_buf_add(&owed.attempts, delivery->attempts.at, delivery->attempts.count);
    size_t left = 0;
    MT_EACH (piece, delivery->pieces) {
        if (is_blocked(deliveries, delivery->task, piece->path)) {
            piece->attempts = mt_reader_of(owed.attempts.at, owed.attempts.count);
            MT_PUSH(owed.pieces, *piece);
        } else {
            delivery->pieces.at[left++] = *piece;
        }
    }
    delivery->pieces.count = left;
    mt_map_put(&deliveries->owed, owed.task, owed.attempt);
    return owed;
}

/* What a finished task wrote while the file was its own stays, and enters the ledger as its own. */
static void respect_earlier_writer(struct mt_deliveries *deliveries, struct mt_piece *piece) {
    uint32_t writer = earlier_writer(deliveries, piece->path);
    if (writer == MT_NONE)
        return;
    const struct mt_sched *sched = deliveries->setting.sched;
    bool is_finished = writer == SEVERAL || mt_state_is_final(mt_sched_task(sched, writer).state);
    bool is_new = mt_map_get(&deliveries->files.in_use, mt_hash_text(piece->path)) == MT_NONE;
    piece->may_empty &= !is_finished && !is_writing(deliveries, writer);
    mt_map_put(&deliveries->earlier_writers, mt_hash_text(piece->path), SEVERAL);
    if (writer == SEVERAL || !is_finished || !is_new)
        return;
    const struct mt_identities *identities = deliveries->setting.identities;
    MT_PUSH(
        deliveries->pieces,
        (struct mt_piece){.path = piece->path,
                          .owner = mt_task_fingerprint(
                              identities, mt_workload_def_of(identities->workload, writer), writer),
                          .is_claim = true});
}

static void take_up(struct mt_deliveries *deliveries, struct delivery delivery) {
    if (delivery.replaces)
        mt_map_put(&deliveries->replaced, delivery.owner, 0);
    MT_EACH (piece, delivery.pieces) {
        respect_earlier_writer(deliveries, piece);
        MT_PUSH(deliveries->pieces, *piece);
    }
    MT_PUSH(deliveries->working, delivery);
}

/* What replaces a withdrawn task waits for its end too. */
static bool is_awaited(const struct mt_deliveries *deliveries, uint32_t task) {
    return def_of(deliveries, task)->is_withdrawn ||
           mt_sched_is_watched(deliveries->setting.sched, task) ||
           mt_def_is_awaited(deliveries->setting.identities->workload, def_of(deliveries, task),
                             task);
}

static void take_up_waiting(struct mt_deliveries *deliveries) {
    size_t left = 0;
    MT_EACH (delivery, deliveries->waiting) {
        struct delivery next = *delivery;
        if (next.is_owed && mt_map_get(&deliveries->owed, next.task) != next.attempt) {
            release_delivery(&next);
        } else if (!must_wait(deliveries, &next)) {
            take_up(deliveries, next);
        } else if (next.is_owed || !is_awaited(deliveries, next.task)) {
            deliveries->waiting.at[left++] = next;
        } else {
            deliveries->waiting.at[left++] = put_off(deliveries, &next);
            take_up(deliveries, next);
        }
    }
    deliveries->waiting.count = left;
}

static void append(void *context) {
    struct mt_deliveries *deliveries = context;
    deliveries->has_cut = mt_shared_files_append(&deliveries->files, &deliveries->pieces,
                                                 &deliveries->replaced, &deliveries->error);
}

static void note_paid(struct mt_deliveries *deliveries, const struct delivery *delivery,
                      const char *failure) {
    if (failure) {
        mt_error_set(&deliveries->debt, "%s", failure);
        return;
    }
    mt_map_remove(&deliveries->owed, delivery->task);
    mt_put_delivered(&deliveries->paid, delivery->owner, delivery->attempt);
}

static void finish(struct mt_deliveries *deliveries, mt_delivered_fn *tell, void *context) {
    const struct mt_piece *piece = deliveries->pieces.at;
    MT_EACH (delivery, deliveries->working) {
        const char *failure = NULL;
        for (size_t left = delivery->pieces.count; left > 0; left -= !(piece++)->is_claim)
            failure = failure || piece->is_claim ? failure : piece->failure;
        if (failure && !delivery->is_owed)
            mt_map_remove(&deliveries->owed, delivery->task); /* all of its pieces, or none */
        if (delivery->is_owed)
            note_paid(deliveries, delivery, failure);
        else
            tell(context, delivery->task, failure);
        release_delivery(delivery);
    }
    MT_EACH (done, deliveries->pieces)
        free(done->failure);
    deliveries->working.count = deliveries->pieces.count = 0;
    mt_map_release(&deliveries->replaced);
    if (deliveries->is_cutting && !deliveries->has_cut)
        deliveries->cut_failure = deliveries->error;
    deliveries->is_cutting = false;
}

static void on_appended(void *context) {
    struct mt_deliveries *deliveries = context;
    finish(deliveries, deliveries->on_delivered, deliveries->context);
}

void mt_deliveries_step(struct mt_deliveries *deliveries) {
    if (deliveries->waiting.count + deliveries->to_cut.count == 0 ||
        !mt_worker_is_idle(deliveries->worker))
        return;
    deliveries->replaced = deliveries->to_cut;
    deliveries->is_cutting = deliveries->to_cut.count > 0;
    deliveries->to_cut = (struct mt_map){0};
    take_up_waiting(deliveries);
    if (deliveries->working.count > 0 || deliveries->is_cutting)
        mt_worker_submit(deliveries->worker, append, on_appended, deliveries);
}

bool mt_deliveries_are_cutting(const struct mt_deliveries *deliveries) {
    return deliveries->to_cut.count > 0 || deliveries->is_cutting;
}

const char *mt_deliveries_cut_failure(const struct mt_deliveries *deliveries) {
    return deliveries->cut_failure.text[0] ? deliveries->cut_failure.text : NULL;
}

bool mt_deliveries_record(struct mt_deliveries *deliveries, mt_buf *journal) {
    if (deliveries->paid.count > 0)
        mt_buf_add(journal, deliveries->paid.at, deliveries->paid.count);
    deliveries->paid.count = 0;
    if (deliveries->owed.count == 0 && !mt_deliveries_are_cutting(deliveries))
        return false;
    mt_deliveries_step(deliveries);
    return !mt_worker_is_idle(deliveries->worker);
}

const char *mt_deliveries_debt(const struct mt_deliveries *deliveries) {
    if (deliveries->owed.count == 0)
        return NULL;
    return deliveries->debt.text[0] ? deliveries->debt.text : "the run has stopped";
}

bool mt_deliveries_close(struct mt_deliveries *deliveries) {
    deliveries->files.gives_up = true;
    return mt_worker_is_idle(deliveries->worker);
}

struct finished_task {
    struct mt_deliveries *deliveries;
    uint32_t task;
};

static void note_earlier_writer(void *context, struct mt_destination destination) {
    const struct finished_task *finished = context;
    struct mt_deliveries *deliveries = finished->deliveries;
    uint64_t key = mt_hash_text(destination.path);
    uint32_t known = mt_map_get(&deliveries->earlier_writers, key);
    if (destination.stream < MT_STREAM_COUNT &&
        is_captured(deliveries, finished->task, destination.stream))
        mt_map_put(&deliveries->earlier_writers, key,
                   known == MT_NONE || known == finished->task ? finished->task : SEVERAL);
}

static void find_earlier_writers(struct mt_deliveries *deliveries, const struct mt_map *kept) {
    const struct mt_identities *identities = deliveries->setting.identities;
    for (uint32_t id = 0; kept->count > 0 && id < identities->workload->defs.count; id++) {
        const struct mt_def *def = &identities->workload->defs.at[id];
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++)
            if ((is_captured(deliveries, task, MT_STDOUT) ||
                 is_captured(deliveries, task, MT_STDERR)) &&
                mt_map_get(kept, mt_task_fingerprint(identities, id, task)) != MT_NONE)
                mt_output_paths_visit(deliveries->paths, task,
                                      mt_sched_task(deliveries->setting.sched, task).attempts,
                                      note_earlier_writer,
                                      &(struct finished_task){deliveries, task});
    }
}

static void note_if_written(void *context, struct mt_destination destination) {
    struct mt_deliveries *deliveries = context;
    uint64_t key = mt_hash_text(destination.path);
    if (destination.stream < MT_STREAM_COUNT &&
        mt_map_get(&deliveries->files.in_use, key) == MT_NONE &&
        mt_file_look(destination.path, MT_LOOK_AFRESH).changed_ns / 1000 >
            deliveries->setting.began_wall_clock_us)
        mt_map_put(&deliveries->earlier_writers, key, SEVERAL);
}

/* An attempt of the last leader's may have begun while its file was its own, and go on writing. */
static void spare_files_being_written(struct mt_deliveries *deliveries) {
    const struct mt_map *unended = deliveries->setting.unended;
    uint64_t key;
    for (size_t place = 0; mt_map_next(unended, &place, &key);) {
        uint32_t task = (uint32_t)key;
        if (is_captured(deliveries, task, MT_STDOUT) || is_captured(deliveries, task, MT_STDERR))
            mt_output_paths_visit(deliveries->paths, task, mt_map_get(unended, task),
                                  note_if_written, deliveries);
    }
}

static void forget_writer(void *context, struct mt_destination destination) {
    const struct finished_task *finished = context;
    struct mt_deliveries *deliveries = finished->deliveries;
    mt_output_paths_give_up(deliveries->paths, destination.path, finished->task);
    if (mt_map_get(&deliveries->earlier_writers, mt_hash_text(destination.path)) == finished->task)
        mt_map_remove(&deliveries->earlier_writers, mt_hash_text(destination.path));
}

void mt_deliveries_withdraw(struct mt_deliveries *deliveries, uint32_t id) {
    const struct mt_def *def = &deliveries->setting.identities->workload->defs.at[id];
    if (mt_command_names_files(mt_reader_of(def->command, def->command_size)))
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++)
            mt_output_paths_visit(deliveries->paths, task, 1, forget_writer,
                                  &(struct finished_task){deliveries, task});
}

void mt_deliveries_adopt(struct mt_deliveries *deliveries, uint32_t task) {
    if (mt_deliveries_concern(deliveries, task))
        mt_output_paths_visit(deliveries->paths, task,
                              mt_sched_task(deliveries->setting.sched, task).attempts,
                              note_earlier_writer, &(struct finished_task){deliveries, task});
}

void mt_deliveries_take_back(struct mt_deliveries *deliveries, uint32_t task) {
    const struct mt_identities *identities = deliveries->setting.identities;
    uint32_t def = mt_workload_def_of(identities->workload, task);
    mt_map_remove(&deliveries->owed, task);
    if (mt_sched_task(deliveries->setting.sched, task).attempts > 0)
        mt_map_put(&deliveries->to_cut, mt_task_fingerprint(identities, def, task), 0);
}

static void keep_first_failure(void *context, uint32_t task, const char *failure) {
    struct mt_error *error = context;
    (void)task;
    if (failure && !error->text[0])
        mt_error_set(error, "%s", failure);
}

bool mt_deliveries_open(struct mt_deliveries *deliveries, struct mt_delivery_setting setting,
                        const struct mt_carried *carried, struct mt_error *error) {
    deliveries->setting = setting;
    deliveries->files.lock = setting.lock;
    deliveries->paths = mt_output_paths_create(setting.identities->workload, setting.start_dir);
    mt_output_paths_scan(deliveries->paths);
    mt_strings in_use = {0};
    bool is_open = mt_shared_files_open(&deliveries->files, setting.run_dir, &carried->kept,
                                        mt_output_paths_include, deliveries->paths, &in_use, error);
    MT_EACH (path, in_use)
        mt_output_paths_share(deliveries->paths, *path);
    mt_strings_release(&in_use);
    if (!is_open)
        return false;
    find_earlier_writers(deliveries, &carried->kept);
    spare_files_being_written(deliveries);
    struct mt_attempt_record attempt;
    for (struct mt_reader in = mt_reader_of(carried->parts.at, carried->parts.count);
         mt_next_attempt(&in, &attempt);)
        add_part(deliveries, &attempt);
    for (struct mt_reader in = mt_reader_of(carried->accepted.at, carried->accepted.count);
         mt_next_attempt(&in, &attempt);)
        mt_deliveries_add(deliveries, &attempt);
    for (struct mt_reader in = mt_reader_of(carried->owing.at, carried->owing.count);
         mt_next_attempt(&in, &attempt);) {
        mt_deliveries_add(deliveries, &attempt);
        mt_put_delivered(&deliveries->paid, attempt.fingerprint, attempt.attempt);
    }
    take_up_waiting(deliveries);
    append(deliveries);
    error->text[0] = '\0';
    finish(deliveries, keep_first_failure, error);
    return !error->text[0];
}
