#include "formats/recipe.h"

#include "formats/home.h"
#include "model/extras.h"
#include "os/files.h"

#include <string.h>

const char *mt_list_path(struct mt_job_draft *task, const char *written) {
    const char *path = mt_expand_home(task->workload, written, false);
    if (!task->list_folder)
        return path;
    char *whole = mt_path_from(task->list_folder, path);
    path = mt_arena_text(&task->workload->arena, whole, strlen(whole));
    free(whole);
    return path;
}

static struct mt_words keep_words(struct mt_workload *workload, mt_buf *words) {
    struct mt_words kept = {mt_arena_text(&workload->arena, (char *)words->at, words->count),
                            words->count};
    MT_RELEASE(*words);
    return kept;
}

static void add_json_word(mt_buf *words, const char *value) {
    struct mt_json_walk walk = mt_json_enter_sequence(value ? value : "{}");
    mt_json_step(&walk);
    mt_buf_add(words, walk.value, (size_t)(walk.next - walk.value));
    MT_PUSH(*words, 0);
}

void mt_recipe_keep(struct mt_job_draft *task, const char *text, const char *defaults,
                    struct mt_words settings) {
    mt_buf lists = {0}, recipe = {0};
    if (task->items_path)
        mt_words_add(&lists, mt_list_path(task, task->items_path));
    for (const cJSON *entry = task->product ? task->product->child : NULL; entry;
         entry = entry->next) {
        const cJSON *from = cJSON_GetObjectItemCaseSensitive(entry, "from");
        if (cJSON_IsString(from) && !mt_json_is_ignored_key(entry->string))
            mt_words_add(&lists, mt_list_path(task, from->valuestring));
    }
    if (lists.count == 0)
        return;
    add_json_word(&recipe, text);
    add_json_word(&recipe, defaults);
    mt_words_add(&recipe, task->list_folder ? task->list_folder : "");
    for (const char *setting; (setting = mt_words_next(&settings));)
        mt_words_add(&recipe, setting);
    struct mt_extras extras = {.lists = keep_words(task->workload, &lists),
                               .recipe = keep_words(task->workload, &recipe)};
    task->draft.extras = mt_arena_copy(&task->workload->arena, &extras, sizeof extras);
}

void mt_recipe_stand_in(struct mt_job_draft *task, const char *cause) {
    struct mt_arena *arena = &task->workload->arena;
    struct mt_draft whole = task->draft;
    whole.extras->unread = mt_arena_text(arena, cause, strlen(cause));
    if (task->fields.count > 0)
        whole.extras->fields = mt_reader_of(
            mt_arena_copy(arena, task->fields.at, task->fields.count), task->fields.count);
    mt_array_destroy(whole.array);
    task->draft = mt_draft_default();
    task->draft.id = whole.id;
    task->draft.line = whole.line;
    task->draft.estimate_us = whole.estimate_us;
    task->draft.duration_us = whole.duration_us;
    task->draft.extras = whole.extras;
}
