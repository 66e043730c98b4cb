#include "exec/backlog.h"

static struct mt_reader order_at(const struct mt_backlog *backlog, size_t index) {
    size_t start = index > 0 ? backlog->ends.at[index - 1] : 0;
    return mt_reader_of(backlog->bytes.at + start, backlog->ends.at[index] - start);
}

void mt_backlog_push(struct mt_backlog *backlog, struct mt_reader order) {
    size_t count = mt_backlog_count(backlog);
    if (backlog->first > count) {
        size_t used = backlog->ends.at[backlog->first - 1];
        mt_buf_drop_front(&backlog->bytes, used);
        for (size_t i = 0; i < count; i++)
            backlog->ends.at[i] = backlog->ends.at[backlog->first + i] - used;
        backlog->ends.count = count;
        backlog->first = 0;
    }
    mt_buf_add(&backlog->bytes, order.at, order.left);
    MT_PUSH(backlog->ends, backlog->bytes.count);
}

struct mt_reader mt_backlog_take_first(struct mt_backlog *backlog) {
    return order_at(backlog, backlog->first++);
}

struct mt_ticket mt_backlog_take_last(struct mt_backlog *backlog) {
    struct mt_reader order = order_at(backlog, --backlog->ends.count);
    backlog->bytes.count -= order.left;
    return mt_get_ticket(&order);
}

void mt_backlog_release(struct mt_backlog *backlog) {
    MT_RELEASE(backlog->bytes);
    MT_RELEASE(backlog->ends);
    backlog->first = 0;
}
