#include "rundir/chain.h"

#include "base/hash.h"
#include "journal/records.h"
#include "os/files.h"
#include "os/loop.h"
#include "rundir/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define LARGEST_EVENT_BYTES (16 * MT_MIB)

char *mt_chain_path(const char *run_dir, uint64_t token, const char *extension) {
    return mt_format("%s/batch/%016" PRIx64 ".%s", run_dir, token, extension);
}

char *mt_chain_script_name(uint64_t token) {
    return mt_format("mtsched-%016" PRIx64 ".sh", token);
}

static char *event_path(const struct mt_chain *chain) {
    return mt_format("%s/batch/%u", chain->run_dir, chain->event_count + 1);
}

bool mt_strings_are_equal(const mt_strings *one, const mt_strings *other) {
    bool are_equal = one->count == other->count;
    for (size_t i = 0; are_equal && i < one->count; i++)
        are_equal = strcmp(one->at[i], other->at[i]) == 0;
    return are_equal;
}

static void put_strings(mt_buf *out, const mt_strings *strings) {
    mt_put_uint(out, strings->count);
    MT_EACH (text, *strings)
        mt_put_text(out, *text);
}

static mt_strings get_strings(struct mt_reader *in) {
    mt_strings strings = {0};
    for (uint64_t left = mt_get_uint(in); left > 0 && !in->bad; left--)
        MT_PUSH(strings, mt_strdup(mt_get_text(in)));
    return strings;
}

static char *copy_of(const char *text) {
    return text ? mt_strdup(text) : NULL;
}

static void put_order(mt_buf *out, const struct mt_chain_order *order) {
    const uint64_t numbers[] = {order->token,    order->queue,     order->user,
                                order->max_jobs, order->max_total, order->max_failures};
    const char *const texts[] = {order->program, order->start_dir, order->run_dir, order->file};
    for (size_t i = 0; i < MT_COUNT_OF(numbers); i++)
        mt_put_uint(out, numbers[i]);
    mt_put_int(out, order->earlier_session);
    for (size_t i = 0; i < MT_COUNT_OF(texts); i++)
        mt_put_text(out, texts[i]);
    put_strings(out, &order->options);
    put_strings(out, &order->first_start_options);
    put_strings(out, &order->arguments);
}

static struct mt_chain_order get_order(struct mt_reader *in) {
    struct mt_chain_order order = {.token = mt_get_uint(in)};
    order.queue = (enum mt_queue_kind)mt_get_at_most(in, MT_QUEUE_KINDS - 1);
    order.user = mt_get_u32(in);
    order.max_jobs = mt_get_u32(in);
    order.max_total = mt_get_u32(in);
    order.max_failures = mt_get_u32(in);
    order.earlier_session = mt_get_int(in);
    order.program = mt_strdup(mt_get_text(in));
    order.start_dir = mt_strdup(mt_get_text(in));
    order.run_dir = mt_strdup(mt_get_text(in));
    order.file = copy_of(mt_get_optional_text(in));
    order.options = get_strings(in);
    order.first_start_options = get_strings(in);
    order.arguments = get_strings(in);
    return order;
}

void mt_chain_order_release(struct mt_chain_order *order) {
    free(order->program);
    free(order->start_dir);
    free(order->run_dir);
    free(order->file);
    mt_strings_release(&order->options);
    mt_strings_release(&order->first_start_options);
    mt_strings_release(&order->arguments);
    *order = (struct mt_chain_order){0};
}

/* Every event has all values, of which most are 0. A later version may add more at the end. */
static void put_event(mt_buf *out, const struct mt_chain_event *event) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_CHAIN_EVENT);
    const uint64_t numbers[] = {event->kind,         event->job,   (uint64_t)event->time_us,
                                event->token,        event->after, event->asker,
                                event->asker_pid,    event->end,   event->exit_code,
                                event->has_progress, event->stop};
    for (size_t i = 0; i < MT_COUNT_OF(numbers); i++)
        mt_put_uint(out, numbers[i]);
    mt_put_int(out, event->progress);
    mt_put_text(out, event->text);
    if (event->order)
        put_order(out, event->order);
    mt_record_end(out, begun_at);
}

void mt_chain_apply_encoded(struct mt_chain *chain, struct mt_reader body) {
    struct mt_reader *in = &body;
    struct mt_chain_event event = {0};
    event.kind = (enum mt_chain_event_kind)mt_get_at_most(in, MT_EVENT_KINDS - 1);
    event.job = mt_get_u32(in);
    event.time_us = (int64_t)mt_get_at_most(in, INT64_MAX / 2);
    event.token = mt_get_uint(in);
    event.after = mt_get_u32(in);
    event.asker = mt_get_u32(in);
    event.asker_pid = (uint32_t)mt_get_at_most(in, INT32_MAX);
    event.end = (enum mt_chain_end)mt_get_at_most(in, MT_BATCH_END_COUNT - 1);
    event.exit_code = mt_get_u32(in);
    event.has_progress = mt_get_at_most(in, 1);
    event.stop = (enum mt_chain_stop)mt_get_at_most(in, MT_CHAIN_STOP_COUNT - 1);
    event.progress = mt_get_int(in);
    event.text = mt_get_optional_text(in);
    struct mt_chain_order order = {0};
    if (event.kind == MT_EVENT_ORDER || event.kind == MT_EVENT_REVISION) {
        order = get_order(in);
        event.order = &order;
    }
    if (!in->bad)
        mt_chain_apply(chain, &event);
    mt_chain_order_release(&order);
}

static void leave_jobs_elsewhere(struct mt_chain *chain) {
    MT_EACH (job, chain->jobs) {
        job->token = 0;
        job->end = job->stage == MT_BATCH_ENDED ? job->end : MT_BATCH_ELSEWHERE;
        job->stage = MT_BATCH_ENDED;
    }
}

static void take_order(struct mt_chain *chain, const struct mt_chain_event *event) {
    if (chain->has_order && strcmp(chain->order.run_dir, event->order->run_dir) != 0)
        leave_jobs_elsewhere(chain);
    bool is_new = event->kind == MT_EVENT_ORDER;
    MT_EACH (job, chain->jobs)
        job->is_outdated |=
            is_new || !mt_strings_are_equal(&chain->order.arguments, &event->order->arguments);
    if (is_new) {
        chain->earlier_jobs = chain->jobs.count;
        chain->ends.count = 0;
        chain->stop = MT_CHAIN_GOES_ON;
    }
    mt_buf copy = {0};
    put_order(&copy, event->order);
    mt_chain_order_release(&chain->order);
    chain->order = get_order(&(struct mt_reader){.at = copy.at, .left = copy.count});
    chain->has_order = true;
    MT_RELEASE(copy);
}

/* Where damage has taken an event, a job that nobody knows keeps the numbers in step. */
static void add_job(struct mt_chain *chain, const struct mt_chain_event *event) {
    if (event->job <= chain->jobs.count ||
        event->job > MT_MAX(chain->event_count, chain->jobs.count + 1))
        return;
    while (chain->jobs.count + 1 < event->job)
        MT_PUSH(chain->jobs,
                (struct mt_chain_job){.stage = MT_BATCH_ENDED, .end = MT_BATCH_ABANDONED});
    MT_PUSH(chain->jobs,
            (struct mt_chain_job){.token = event->token,
                                  .after = event->after < event->job ? event->after : 0,
                                  .asker = event->asker < event->job ? event->asker : 0,
                                  .asker_pid = event->asker_pid,
                                  .asker_host = copy_of(event->text),
                                  .asked_us = event->time_us});
}

static void advance_job(struct mt_chain *chain, struct mt_chain_job *job,
                        const struct mt_chain_event *event) {
    if (event->kind != MT_EVENT_ENDED && !job->id)
        job->id = copy_of(event->text);
    if (event->kind == MT_EVENT_QUEUED && job->stage == MT_BATCH_ASKED) {
        job->stage = MT_BATCH_QUEUED;
    } else if (event->kind == MT_EVENT_BEGAN && job->stage < MT_BATCH_RUNNING) {
        job->stage = MT_BATCH_RUNNING;
        job->began_us = event->time_us;
        job->progress = event->progress;
    } else if (event->kind == MT_EVENT_ENDED && job->stage < MT_BATCH_ENDED) {
        job->stage = MT_BATCH_ENDED;
        job->ended_us = event->time_us;
        job->end = event->end;
        job->exit_code = event->exit_code;
        job->has_progress = event->has_progress;
        job->details = copy_of(event->text);
        if (event->job > chain->earlier_jobs)
            MT_PUSH(chain->ends, event->job);
    }
}

void mt_chain_apply(struct mt_chain *chain, const struct mt_chain_event *event) {
    chain->last_event_us = event->time_us;
    if (event->order) {
        take_order(chain, event);
    } else if (event->kind == MT_EVENT_ASKED) {
        add_job(chain, event);
    } else if (event->kind == MT_EVENT_STOPPED) {
        chain->stop = event->stop;
        free(chain->stop_details);
        chain->stop_details = copy_of(event->text);
    } else if (event->job > 0 && event->job <= chain->jobs.count) {
        advance_job(chain, mt_chain_job(chain, event->job), event);
    }
}

static void apply_record(struct mt_chain *chain, struct mt_reader content) {
    enum mt_record_type type;
    struct mt_reader body;
    chain->event_count++;
    if (mt_record_parse(content, &type, &body) > 0 && type == MT_RECORD_CHAIN_EVENT)
        mt_chain_apply_encoded(chain, body);
}

bool mt_chain_catch_up(struct mt_chain *chain) {
    uint32_t before = chain->event_count;
    for (bool is_there = true; is_there;) {
        char *path = event_path(chain);
        mt_buf content = {0};
        is_there = mt_read_file(path, LARGEST_EVENT_BYTES, &content) ||
                   (mt_exists_fresh(path) && mt_read_file(path, LARGEST_EVENT_BYTES, &content));
        if (is_there)
            apply_record(chain, mt_reader_of(content.at, content.count));
        MT_RELEASE(content);
        free(path);
    }
    return chain->event_count > before;
}

bool mt_chain_open(struct mt_chain *chain, const char *run_dir) {
    *chain = (struct mt_chain){.run_dir = mt_strdup(run_dir)};
    mt_chain_catch_up(chain);
    if (chain->has_order && !mt_is_same_file(chain->order.run_dir, run_dir)) {
        leave_jobs_elsewhere(chain);
        chain->stop = chain->stop == MT_CHAIN_GOES_ON ? MT_CHAIN_MOVED : chain->stop;
    }
    return chain->has_order;
}

void mt_chain_release(struct mt_chain *chain) {
    MT_EACH (job, chain->jobs) {
        free(job->id);
        free(job->asker_host);
        free(job->details);
    }
    MT_RELEASE(chain->jobs);
    MT_RELEASE(chain->ends);
    mt_chain_order_release(&chain->order);
    free(chain->stop_details);
    free(chain->run_dir);
}

bool mt_chain_has_jobs_left(const struct mt_chain *chain) {
    MT_EACH (job, chain->jobs)
        if (job->stage != MT_BATCH_ENDED)
            return true;
    return false;
}

bool mt_chain_write(const char *run_dir, const char *path, const mt_buf *content, bool is_secret,
                    struct mt_error *error) {
    char *folder = mt_format("%s/batch", run_dir);
    int fd = !mt_run_dir_make_task_folder(run_dir, folder) ? -1
             : is_secret ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
                         : mt_run_dir_create_file(run_dir, path, O_WRONLY | O_EXCL);
    bool is_written =
        (fd >= 0 && mt_write_all(fd, content->at, content->count) && mt_sync_file(fd)) ||
        mt_fail(error, "cannot write %s: %s", path, strerror(errno));
    if (fd >= 0 && !is_written)
        unlink(path);
    mt_close(&fd);
    free(folder);
    return is_written;
}

enum mt_chain_append mt_chain_append(struct mt_chain *chain, struct mt_chain_event event,
                                     struct mt_error *error) {
    char host[256] = {0};
    gethostname(host, sizeof host - 1);
    event.time_us = mt_wall_clock_us();
    uint64_t writer = mt_hash_pair(mt_hash_text(host), (uint64_t)getpid());
    char *path = event_path(chain),
         *draft =
             mt_chain_path(chain->run_dir, mt_hash_pair(writer, (uint64_t)event.time_us), "new");
    mt_buf record = {0};
    put_event(&record, &event);
    enum mt_chain_append result = MT_NOT_WRITTEN;
    if (mt_chain_write(chain->run_dir, draft, &record, false, error)) {
        int cause = link(draft, path) == 0 ? 0 : errno;
        /* NFS reports a failure for a link that it has made, if its first answer was lost. */
        if (cause == 0 || mt_is_same_file(draft, path))
            result = MT_APPENDED;
        else if (cause == EEXIST && mt_chain_catch_up(chain))
            result = MT_OVERTAKEN;
        else
            mt_error_set(error, "cannot write %s: %s", path, strerror(cause));
        unlink(draft);
    }
    if (result == MT_APPENDED) {
        mt_sync_parent_folder(path);
        apply_record(chain, mt_reader_of(record.at, record.count));
    }
    MT_RELEASE(record);
    free(draft);
    free(path);
    return result;
}

void mt_chain_set_wanted(const char *run_dir, uint32_t jobs) {
    char *path = mt_format("%s/batch/wanted", run_dir), *text = mt_format("%u\n", jobs);
    if (jobs == 0 || !mt_replace_file(path, text, strlen(text)))
        unlink(path);
    free(text);
    free(path);
}

uint32_t mt_chain_wanted(const char *run_dir) {
    char *path = mt_format("%s/batch/wanted", run_dir);
    mt_buf text = {0};
    mt_refresh_path(path);
    unsigned long jobs = mt_read_file(path, 16, &text) ? strtoul(mt_buf_text(&text), NULL, 10) : 0;
    MT_RELEASE(text);
    free(path);
    return (uint32_t)MT_MIN(jobs, UINT32_MAX);
}
