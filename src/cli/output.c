/* `mtsched output` prints what a task or an array wrote: the captured bytes, or the file that they
 * went to. On a terminal, control characters are shown as text; a pipe gets every byte as it is. */
#include "rundir/output.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "os/files.h"
#include "report/task_text.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { MOST_GAPS_NAMED = 20 };

static void copy_to_stdout(void *context, struct mt_reader data) {
    (void)context;
    fwrite(data.at, 1, data.left, stdout);
}

/* `context` holds back the start of a character whose rest is in the next chunk. */
static void show_on_terminal(void *context, struct mt_reader data) {
    enum { LONGEST_CHARACTER = 4 };
    mt_buf *held = context, shown = {0};
    mt_buf_add(held, data.at, data.left);
    const char *start = mt_buf_text(held), *at = start, *end = start + held->count;
    while (at < end) {
        char character[LONGEST_CHARACTER + 1] = "";
        size_t length = mt_text_character_length(at);
        if (length == 0 && data.left > 0 && end - at < LONGEST_CHARACTER)
            break;
        memcpy(character, at, MT_MAX(length, 1));
        if (*at == '\0')
            mt_buf_add_text(&shown, "\\x00");
        else if (*at == '\n' || *at == '\r')
            mt_buf_add_text(&shown, character);
        else
            mt_text_add_printable(&shown, character);
        at += MT_MAX(length, 1);
    }
    mt_buf_drop_front(held, (size_t)(at - start));
    fputs(mt_buf_text(&shown), stdout);
    MT_RELEASE(shown);
}

struct printing {
    const struct mt_history *history;
    struct mt_output_reader reader;
    enum mt_stream stream;
    uint32_t attempt; /* 0: the last one, with those that it continues */
    mt_output_fn *show;
    mt_buf held;
    struct mt_task_text text;
    bool wants_tags, is_in_line;
    mt_buf tag;
    uint32_t most_attempts, gaps;
};

static void print_data(void *context, struct mt_reader data) {
    struct printing *printing = context;
    while (data.left > 0) {
        const uint8_t *newline = printing->wants_tags ? memchr(data.at, '\n', data.left) : NULL;
        size_t size = newline ? (size_t)(newline + 1 - data.at) : data.left;
        if (printing->wants_tags && !printing->is_in_line)
            printing->show(&printing->held, mt_reader_of(printing->tag.at, printing->tag.count));
        printing->show(&printing->held, mt_reader_of(data.at, size));
        printing->is_in_line = !newline;
        data = mt_reader_of(data.at + size, data.left - size);
    }
}

/* The tag must stay one field of one line. A task without an item is tagged with its id. */
static void make_tag(struct printing *printing, uint32_t task) {
    struct mt_task_text *text = &printing->text;
    mt_task_text_read(text, printing->history, task);
    printing->tag.count = 0;
    mt_text_add_printable(&printing->tag, text->item ? text->item : mt_task_text_label(text));
    MT_EACH (byte, printing->tag)
        *byte = *byte == '\t' ? ' ' : *byte;
    MT_PUSH(printing->tag, '\t');
}

static void keep_first(void *context, struct mt_reader data) {
    mt_buf *first = context;
    if (first->count == 0)
        mt_buf_add(first, data.at, data.left);
}

static bool print_file(struct printing *printing, struct mt_reader note, struct mt_error *error) {
    uint64_t size_before = mt_get_uint(&note);
    const char *path = mt_get_text(&note);
    mt_refresh_path(path);
    FILE *file = fopen(path, "re");
    if (file && printing->attempt != 0)
        fseeko(file, (off_t)size_before, SEEK_SET);
    uint8_t data[1 << 16];
    for (size_t size; file && (size = fread(data, 1, sizeof data, file)) > 0;)
        print_data(printing, mt_reader_of(data, size));
    bool is_whole =
        (file && !ferror(file)) ||
        mt_fail(error, "the output went to %s, which cannot be read: %s", path, strerror(errno));
    if (file)
        fclose(file);
    return is_whole;
}

static bool print_captured(struct printing *printing, const struct mt_attempt_record *attempt,
                           struct mt_error *error) {
    return mt_output_read(&printing->reader, attempt, printing->stream, print_data, printing,
                          error);
}

/* Prints the earlier attempts with numbers from `first` to `last`. */
static bool print_earlier(struct printing *printing, uint32_t task, uint32_t first, uint32_t last,
                          struct mt_error *error) {
    const struct mt_history *history = printing->history;
    for (size_t end, place = mt_history_earlier_of(history, task, &end); place < end; place++) {
        struct mt_attempt_record attempt =
            mt_history_attempt_at(history, history->earlier.at[place].offset);
        if (attempt.attempt >= first && attempt.attempt <= last &&
            !print_captured(printing, &attempt, error))
            return false;
    }
    return true;
}

static bool print_task(struct printing *printing, const struct mt_attempt_record *last,
                       struct mt_error *error) {
    if (printing->attempt != 0 && printing->attempt != last->attempt)
        return print_earlier(printing, last->task, printing->attempt, printing->attempt, error);
    mt_buf note = {0};
    struct mt_error ignored; /* It comes again when the output itself is read. */
    mt_output_read(&printing->reader, last, MT_STREAM_PATH + printing->stream, keep_first, &note,
                   &ignored);
    bool shows_parts = printing->attempt == 0 && last->first_part != 0;
    bool is_whole = note.count > 0
                        ? print_file(printing, mt_reader_of(note.at, note.count), error)
                        : (!shows_parts || print_earlier(printing, last->task, last->first_part,
                                                         last->attempt, error)) &&
                              print_captured(printing, last, error);
    MT_RELEASE(note);
    return is_whole;
}

/* Names a task whose output is not all there, so that a table is not short of rows unnoticed. */
static void tell_gap(struct printing *printing, uint32_t task, const char *what) {
    if (printing->gaps++ >= MOST_GAPS_NAMED)
        return;
    mt_task_text_read(&printing->text, printing->history, task);
    fflush(stdout);
    mt_say("%s: %s", mt_task_text_label(&printing->text), what);
}

static const char *gap_of(enum mt_state state, bool has_started) {
    static const char *const gaps[MT_STATE_COUNT][2] = {
        [MT_WAITING] = {"it has not started, so it has no output",
                        "it waits to run again, so its output may be incomplete"},
        [MT_RUNNING] = {NULL, "it is still running, so its output may be incomplete"},
        [MT_FAILED] = {"it failed, and has no output",
                       "it failed, so its output may be missing or incomplete"},
        [MT_SKIPPED] = {"it was skipped, so it has no output",
                        "it was skipped, and its output is that of an unfinished attempt"},
        [MT_CANCELLED] = {"it was cancelled, so it has no output",
                          "it was cancelled, so its output may be incomplete"}};
    return gaps[state][has_started];
}

static bool print_element(struct printing *printing, uint32_t task, struct mt_error *error) {
    struct mt_attempt_record last;
    if (!mt_history_last_attempt(printing->history, task, &last))
        return true;
    printing->most_attempts = MT_MAX(printing->most_attempts, last.attempt);
    if (printing->wants_tags)
        make_tag(printing, task);
    bool is_whole = print_task(printing, &last, error);
    if (printing->wants_tags && printing->is_in_line)
        print_data(printing, mt_reader_of("\n", 1));
    printing->show(&printing->held, mt_reader_of("", 0));
    return is_whole;
}

/* An element that cannot be read does not keep the others from being printed. */
static bool print_elements(struct printing *printing, const mt_spans *spans, const char *name,
                           struct mt_error *error) {
    uint32_t unreadable = 0;
    MT_EACH (span, *spans) {
        for (uint32_t task = span->first_task; task < span->first_task + span->count; task++) {
            struct mt_attempt_record last = mt_history_task(printing->history, task);
            const char *gap = printing->attempt == 0 ? gap_of(last.state, last.attempt > 0) : NULL;
            if (!print_element(printing, task, error)) {
                unreadable++;
                gap = error->text;
            }
            if (gap)
                tell_gap(printing, task, gap);
        }
    }
    if (printing->gaps > MOST_GAPS_NAMED)
        mt_say("the output of %u more task%s may be missing or incomplete; see mtsched report",
               printing->gaps - MOST_GAPS_NAMED, mt_plural(printing->gaps - MOST_GAPS_NAMED));
    return unreadable == 0 || mt_fail(error, "the output of %u task%s of %s cannot be read",
                                      unreadable, mt_plural(unreadable), name);
}

static bool print_output(struct printing *printing, const mt_spans *spans, const char *name,
                         struct mt_error *error) {
    const struct mt_def_record *def = &mt_history_def(printing->history, spans->at[0].def)->record;
    bool is_one = def->elements == MT_ELEMENTS_NONE ||
                  (mt_spans_count(spans) == 1 && strcmp(def->id, name) != 0);
    uint32_t first = spans->at[0].first_task;
    if (!(is_one ? print_element(printing, first, error)
                 : print_elements(printing, spans, name, error)))
        return false;
    if (printing->attempt > printing->most_attempts)
        return mt_fail(error, "--attempt %u: %s has had %u attempt%s", printing->attempt, name,
                       printing->most_attempts, mt_plural(printing->most_attempts));
    if (is_one && printing->most_attempts == 0) {
        const char *gap = gap_of(mt_history_task(printing->history, first).state, false);
        if (gap)
            tell_gap(printing, first, gap);
    }
    return true;
}

int mt_command_output(struct mt_settings *settings) {
    const char *run_dir = settings->operands.at[0];
    struct mt_history *history = mt_open_run(run_dir, &settings->error);
    if (!history)
        return mt_usage_error(settings->error.text);
    struct printing printing = {.history = history,
                                .reader.run_dir = run_dir,
                                .stream = settings->wants_stderr ? MT_STDERR : MT_STDOUT,
                                .attempt = settings->attempt,
                                .wants_tags = settings->wants_tags,
                                .show = isatty(STDOUT_FILENO) ? show_on_terminal : copy_to_stdout};
    const char *name = settings->operands.at[1];
    struct mt_named named = {0};
    bool printed = mt_find_in_run(history, name, &named, &settings->error) &&
                   print_output(&printing, &named.spans, name, &settings->error);
    mt_named_release(&named);
    mt_task_text_release(&printing.text);
    MT_RELEASE(printing.tag);
    mt_output_reader_close(&printing.reader);
    MT_RELEASE(printing.held);
    mt_history_destroy(history);
    return printed ? MT_EXIT_OK : mt_usage_error(settings->error.text);
}
