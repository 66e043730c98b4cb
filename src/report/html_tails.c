#include "report/html_tails.h"

#include "base/text.h"

#include <string.h>

enum {
    TAIL_LINES = 12,
    TAIL_BYTES = 2000,
    RAW_TAIL_BYTES = 16000, /* colours and progress bars take most of some programs' output */
    MOST_EARLIER_ATTEMPTS = 9,
    MOST_BYTES = 2 << 20,
    MOST_RESULT_BYTES = 1 << 20, /* for the stdout of successes, which has a budget of its own */
    MOST_RESULT_BYTES_READ = 256 << 20,
    MOST_READ = 20000,
    MOST_OPEN_READ = 500, /* output of unknown size means searching an agent's whole file */
};

/* The order in which attempts get room. */
enum turn { OF_FAILED, OF_UNFINISHED, OF_EARLIER, OF_SUCCEEDED, TURN_COUNT };

struct reading {
    struct mt_output_reader reader;
    struct mt_tails tails;
    uint64_t bytes, result_bytes, result_bytes_read, read, open_read;
};

static void keep_end(void *context, struct mt_reader data) {
    mt_buf *end = context;
    mt_buf_add(end, data.at, data.left);
    if (end->count > RAW_TAIL_BYTES)
        mt_buf_drop_front(end, end->count - RAW_TAIL_BYTES);
}

/* `at` follows an ESC. Returns what follows the sequence. */
static const char *skip_escape(const char *at) {
    if (*at == ']') { /* a title or a link */
        at += strcspn(at, "\a\x1b\n");
        return at + (*at == '\a');
    }
    bool has_parameters = *at == '[';
    at += has_parameters;
    while (*at >= ' ' && *at <= (has_parameters ? '?' : '/'))
        at++;
    return at + (*at >= '0' && *at <= '~');
}

/* Drops escape sequences and blank lines. Text after a carriage return replaces its line. */
static void add_plain(mt_buf *out, const char *at) {
    size_t line_start = 0;
    for (bool has_returned = false; *at;) {
        char byte = *at++;
        if (byte == '\x1b') {
            at = skip_escape(at);
        } else if (byte == '\r') {
            has_returned = true;
        } else if (byte == '\n') {
            if (out->count > line_start)
                MT_PUSH(*out, '\n');
            line_start = out->count;
        } else {
            out->count = has_returned ? line_start : out->count;
            has_returned = false;
            MT_PUSH(*out, (uint8_t)byte);
        }
    }
}

static mt_strings last_lines(mt_buf *plain) {
    char *start = mt_buf_text(plain), *rest = start + plain->count;
    for (int ends = 0; rest > start && start + plain->count - rest < TAIL_BYTES; rest--)
        if (rest[-1] == '\n' && *rest != '\0' && ++ends == TAIL_LINES)
            break;
    while (rest > start && (*rest & 0xc0) == 0x80)
        rest++;
    mt_strings lines = {0};
    for (const char *line; (line = mt_text_next_line(&rest));)
        if (*line != '\0')
            MT_PUSH(lines, mt_strdup(line));
    return lines;
}

static mt_strings read_lines(struct reading *reading, const struct mt_attempt_record *attempt,
                             enum mt_stream stream) {
    mt_buf raw = {0}, plain = {0};
    struct mt_error ignored;
    mt_output_read(&reading->reader, attempt, stream, keep_end, &raw, &ignored);
    bool has_nul = false;
    MT_EACH (byte, raw) {
        has_nul |= *byte == '\0';
        *byte = *byte ? *byte : ' ';
    }
    add_plain(&plain, has_nul && stream == MT_STDOUT ? "(binary data)" : mt_buf_text(&raw));
    mt_strings lines = last_lines(&plain);
    MT_RELEASE(raw);
    MT_RELEASE(plain);
    return lines;
}

/* Returns 0 if the attempt wrote nothing, and MT_OUTPUT_TO_END if its size is not known. */
static uint64_t most_output_bytes(const struct mt_attempt_record *attempt) {
    uint64_t most = 0;
    for (struct mt_reader sites = attempt->sites; sites.left > 0;) {
        struct mt_site site = mt_get_site(&sites);
        most = MT_MAX(most, site.output_bytes);
    }
    return most;
}

static void read_tail(struct reading *reading, uint32_t row, struct mt_attempt_record attempt) {
    uint64_t written = most_output_bytes(&attempt), *spent = &reading->bytes;
    if (written == 0)
        return;
    if (reading->bytes >= MOST_BYTES || reading->read >= MOST_READ ||
        (written == MT_OUTPUT_TO_END && reading->open_read++ >= MOST_OPEN_READ)) {
        reading->tails.unread++;
        return;
    }
    reading->read++;
    struct mt_tail tail = {row, attempt.attempt, MT_STDERR,
                           read_lines(reading, &attempt, MT_STDERR)};
    if (tail.lines.count == 0 && attempt.state == MT_SUCCEEDED) {
        if (reading->result_bytes >= MOST_RESULT_BYTES ||
            written > MOST_RESULT_BYTES_READ - reading->result_bytes_read) {
            reading->tails.unread++;
            return;
        }
        reading->result_bytes_read += written;
        spent = &reading->result_bytes;
    }
    if (tail.lines.count == 0) {
        tail.stream = MT_STDOUT;
        tail.lines = read_lines(reading, &attempt, MT_STDOUT);
    }
    MT_EACH (line, tail.lines)
        *spent += strlen(*line) + 1;
    if (tail.lines.count > 0)
        MT_PUSH(reading->tails.kept, tail);
}

static enum turn turn_of(enum mt_state state) {
    return state == MT_FAILED ? OF_FAILED : state == MT_SUCCEEDED ? OF_SUCCEEDED : OF_UNFINISHED;
}

static void read_earlier(struct reading *reading, const struct mt_history *history, uint32_t row,
                         uint32_t task) {
    size_t end, first = mt_history_earlier_of(history, task, &end);
    for (size_t i = end - MT_MIN(end - first, MOST_EARLIER_ATTEMPTS); i < end; i++)
        read_tail(reading, row, mt_history_attempt_at(history, history->earlier.at[i].offset));
}

struct mt_tails mt_html_read_tails(const struct mt_history *history, const char *run_dir,
                                   const mt_ids *tasks) {
    struct reading reading = {.reader.run_dir = run_dir};
    for (enum turn turn = 0; turn < TURN_COUNT; turn++) {
        for (uint32_t row = 0; row < tasks->count; row++) {
            if (turn == OF_EARLIER)
                read_earlier(&reading, history, row, tasks->at[row]);
            else if (turn == turn_of(mt_history_state(history, tasks->at[row])))
                read_tail(&reading, row, mt_history_task(history, tasks->at[row]));
        }
    }
    mt_output_reader_close(&reading.reader);
    return reading.tails;
}

void mt_tails_release(struct mt_tails *tails) {
    MT_EACH (tail, tails->kept)
        mt_strings_release(&tail->lines);
    MT_RELEASE(tails->kept);
}
