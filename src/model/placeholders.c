#include "model/placeholders.h"

#include "base/text.h"

#include <string.h>

static const struct {
    const char *written, *variable;
} placeholders[MT_PLACEHOLDER_COUNT] = {
    {"{item}", "MTSCHED_ITEM"}, {"{id}", "MTSCHED_TASK_ID"}, {"{attempt}", "MTSCHED_ATTEMPT"}};

struct mt_placeholder_match mt_placeholder_at(const char *text) {
    for (enum mt_placeholder which = 0; *text == '{' && which < MT_PLACEHOLDER_COUNT; which++) {
        const char *written = placeholders[which].written;
        size_t length = strlen(written);
        if (mt_text_starts_with(text, written))
            return (struct mt_placeholder_match){length, which, false};
        if (mt_text_starts_with(text + 1, written) && text[length + 1] == '}')
            return (struct mt_placeholder_match){length + 2, which, true};
    }
    return (struct mt_placeholder_match){0};
}

const char *mt_placeholder_variable(enum mt_placeholder which) {
    return placeholders[which].variable;
}

/* The length of the text before the next placeholder; ${...} is not one. */
static size_t plain_length(const char *text) {
    const char *brace = strchrnul(text, '{');
    while (*brace && ((brace > text && brace[-1] == '$') || mt_placeholder_at(brace).length == 0))
        brace = strchrnul(brace + 1, '{');
    return (size_t)(brace - text);
}

void mt_placeholders_fill(mt_buf *out, const char *text,
                          const char *const values[MT_PLACEHOLDER_COUNT]) {
    for (;;) {
        size_t plain = plain_length(text);
        mt_buf_add(out, text, plain);
        if (text[plain] == '\0')
            return;
        struct mt_placeholder_match match = mt_placeholder_at(text + plain);
        mt_buf_add_text(out,
                        match.is_escaped ? placeholders[match.which].written : values[match.which]);
        text += plain + match.length;
    }
}

bool mt_placeholders_use_item(const char *text) {
    for (text += plain_length(text); *text; text += plain_length(text)) {
        struct mt_placeholder_match match = mt_placeholder_at(text);
        if (match.which == MT_PLACEHOLDER_ITEM && !match.is_escaped)
            return true;
        text += match.length;
    }
    return false;
}
