#include "api/protocol.h"

#include "base/hash.h"
#include "os/loop.h"

#include <string.h>
#include <unistd.h>

enum { SIZE_BYTES = 4, NUMBER_BYTES = 4 };

enum mt_framing mt_api_next(struct mt_reader *stream, struct mt_frame *frame) {
    struct mt_reader head = *stream;
    uint64_t size = mt_get_fixed(&head, SIZE_BYTES);
    if (!head.bad && (size < NUMBER_BYTES || size > MT_LONGEST_FRAME_BYTES))
        return MT_FRAME_IMPOSSIBLE;
    if (!mt_frame_next(stream, &frame->kind, &frame->body))
        return MT_FRAME_INCOMPLETE;
    frame->request = (uint32_t)mt_get_fixed(&frame->body, NUMBER_BYTES);
    return MT_FRAME_WHOLE;
}

size_t mt_api_begin(mt_buf *out, uint8_t kind, uint32_t request) {
    size_t begun_at = mt_frame_begin(out, kind);
    mt_put_fixed(out, request, NUMBER_BYTES);
    return begun_at;
}

void mt_api_put_text(mt_buf *out, const char *text) {
    mt_buf_add(out, text ? text : "", text ? strlen(text) + 1 : 1);
}

const char *mt_api_get_text(struct mt_reader *in) {
    const uint8_t *text = in->at, *end = in->left > 0 ? memchr(text, 0, in->left) : NULL;
    if (!end) {
        *in = (struct mt_reader){.bad = true};
        return "";
    }
    in->at = end + 1;
    in->left -= (size_t)(in->at - text);
    return (const char *)text;
}

void mt_api_put_added(mt_buf *out, struct mt_added added) {
    mt_put_fixed(out, added.tasks, 4);
    mt_put_fixed(out, added.added, 4);
    mt_put_fixed(out, added.replaced, 4);
    mt_put_fixed(out, added.unchanged, 4);
}

struct mt_added mt_api_get_added(struct mt_reader *in) {
    struct mt_added added;
    added.tasks = (uint32_t)mt_get_fixed(in, 4);
    added.added = (uint32_t)mt_get_fixed(in, 4);
    added.replaced = (uint32_t)mt_get_fixed(in, 4);
    added.unchanged = (uint32_t)mt_get_fixed(in, 4);
    return added;
}

void mt_api_put_result(mt_buf *out, const struct mt_task_result *result) {
    mt_put_fixed(out, result->task, 4);
    mt_put_fixed(out, result->state, 1);
    mt_put_fixed(out, result->cause, 1);
    mt_put_fixed(out, (uint8_t)result->signal, 1);
    mt_put_fixed(out, (uint32_t)result->exit_code, 4);
    mt_api_put_text(out, result->id);
    mt_api_put_text(out, result->reason);
}

struct mt_task_result mt_api_get_result(struct mt_reader *in) {
    struct mt_task_result result;
    result.task = (uint32_t)mt_get_fixed(in, 4);
    uint64_t state = mt_get_fixed(in, 1), cause = mt_get_fixed(in, 1);
    result.state = state < MT_STATE_COUNT ? (enum mt_state)state : MT_FAILED;
    result.cause = cause < MT_CAUSE_COUNT ? (enum mt_cause)cause : MT_CAUSE_OTHER;
    result.signal = (int)mt_get_fixed(in, 1);
    result.exit_code = (int32_t)(uint32_t)mt_get_fixed(in, 4);
    result.id = mt_api_get_text(in);
    result.reason = mt_api_get_text(in);
    return result;
}

void mt_api_put_refusal(mt_buf *out, uint32_t request, enum mt_refusal cause, const char *details) {
    size_t begun_at = mt_api_begin(out, MT_REPLY_REFUSED, request);
    mt_put_fixed(out, cause, 1);
    mt_api_put_text(out, details);
    mt_frame_end(out, begun_at);
}

uint64_t mt_unique_token(void) {
    static _Atomic uint64_t calls;
    char host[256] = {0};
    gethostname(host, sizeof host - 1);
    uint64_t process = mt_hash_pair(mt_hash_text(host), (uint64_t)getpid());
    return mt_hash_pair(mt_hash_pair(process, calls++),
                        mt_hash_pair((uint64_t)mt_wall_clock_us(), (uint64_t)mt_now_us()));
}
