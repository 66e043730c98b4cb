/* `mtsched output` prints what a task or an array wrote: the captured bytes, or the file that they
 * went to. On a terminal, control characters are shown as text; a pipe gets every byte as it is. */
#include "rundir/output.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "journal/history.h"
#include "os/files.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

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
};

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
        printing->show(&printing->held, mt_reader_of(data, size));
    bool is_whole =
        (file && !ferror(file)) ||
        mt_fail(error, "the output went to %s, which cannot be read: %s", path, strerror(errno));
    if (file)
        fclose(file);
    return is_whole;
}

static bool print_captured(struct printing *printing, const struct mt_attempt_record *attempt,
                           struct mt_error *error) {
    return mt_output_read(&printing->reader, attempt, printing->stream, printing->show,
                          &printing->held, error);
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

static bool print_output(struct printing *printing, const char *id, struct mt_error *error) {
    struct mt_span span;
    if (!mt_history_find(printing->history, id, &span, error))
        return false;
    uint32_t most_attempts = 0;
    for (uint32_t task = span.first_task; task < span.first_task + span.count; task++) {
        struct mt_attempt_record last;
        if (!mt_history_last_attempt(printing->history, task, &last))
            continue;
        most_attempts = MT_MAX(most_attempts, last.attempt);
        bool is_whole = print_task(printing, &last, error);
        printing->show(&printing->held, mt_reader_of("", 0));
        if (!is_whole)
            return false;
    }
    if (printing->attempt > most_attempts)
        return mt_fail(error, "--attempt %u: %s has had %u attempt%s", printing->attempt, id,
                       most_attempts, mt_plural(most_attempts));
    if (most_attempts == 0)
        mt_say("%s has not started, so it has no output", id);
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
                                .show = isatty(STDOUT_FILENO) ? show_on_terminal : copy_to_stdout};
    bool printed = print_output(&printing, settings->operands.at[1], &settings->error);
    mt_output_reader_close(&printing.reader);
    MT_RELEASE(printing.held);
    mt_history_destroy(history);
    return printed ? MT_EXIT_OK : mt_usage_error(settings->error.text);
}
