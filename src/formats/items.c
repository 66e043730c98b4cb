#include "formats/items.h"

#include "base/hash.h"
#include "base/text.h"
#include "os/file_state.h"
#include "os/files.h"

#include <ctype.h>
#include <string.h>

bool mt_items_add(struct mt_workload *workload, struct mt_array *array, const char *item,
                  struct mt_error *error) {
    size_t length = strlen(item);
    if (length > MT_LONGEST_WORD_BYTES)
        return mt_fail(error, "is longer than the limit of %d KiB", MT_LONGEST_WORD_BYTES >> 10);
    if (array->count == MT_MAX_TASKS)
        return mt_fail(error, "is past the limit of %d tasks", MT_MAX_TASKS);
    mt_array_add_item(array, mt_arena_text(&workload->arena, item, length));
    return true;
}

/* Returns a warning, or NULL. An odd line is still used, since it may be a file's name. */
static const char *doubt_about(const char *line) {
    if (isblank((unsigned char)line[strlen(line) - 1]))
        return "the spaces at the end of the line are part of its item";
    return mt_text_is_utf8(line) ? NULL
                                 : "the line is not UTF-8; the task gets its bytes as they are";
}

bool mt_items_load(struct mt_workload *workload, const char *path, mt_buf *content,
                   struct mt_error *error) {
    if (!mt_read_text_file(path, content, error))
        return false;
    if (mt_file_look(path, 0).kind == MT_FILE_REGULAR)
        MT_PUSH(workload->read_lists,
                (struct mt_read_list){mt_arena_text(&workload->arena, path, strlen(path)),
                                      mt_hash_lines(mt_buf_text(content)),
                                      (uint32_t)workload->defs.count});
    return true;
}

bool mt_items_read(struct mt_workload *workload, struct mt_array *array, const char *path,
                   struct mt_error *error) {
    mt_buf content = {0};
    bool valid =
        mt_items_load(workload, path, &content, error) &&
        (mt_text_check_no_fence(mt_buf_text(&content), error) || mt_fail_in(error, "%s:", path));
    char *rest = mt_buf_text(&content);
    const char *line, *doubt = NULL;
    for (size_t number = 1; valid && (line = mt_text_next_line(&rest)); number++) {
        if (line[strspn(line, " \t")] == '\0')
            continue;
        if (!doubt && (doubt = doubt_about(line)))
            MT_PUSH(workload->warnings, mt_format("%s:%zu: %s", path, number, doubt));
        if (array->source)
            MT_PUSH(array->lines, (uint32_t)number);
        valid = mt_items_add(workload, array, line, error) ||
                mt_fail_in(error, "%s:%zu: the line ", path, number);
    }
    MT_RELEASE(content);
    return valid;
}
