/* Reads a task again from the recipe that recipe.c has kept. */
#include "formats/job_task.h"
#include "formats/recipe.h"
#include "model/extras.h"

struct mt_workload *mt_recipe_read(struct mt_words recipe, const char *source, uint32_t line,
                                   struct mt_error *error) {
    char *texts[3];
    for (size_t i = 0; i < MT_COUNT_OF(texts); i++)
        texts[i] = mt_strdup(recipe.size > 0 ? mt_words_next(&recipe) : "");
    struct mt_read_options options = {.format = MT_FORMAT_JSON,
                                      .needs_commands = true,
                                      .settings = recipe,
                                      .list_folder = *texts[2] ? texts[2] : NULL};
    struct mt_workload *workload = mt_workload_create(source);
    struct mt_task_reader *reader = mt_task_reader_create(workload, &options);
    mt_task_reader_allow_stand_ins(reader);
    const char *text = mt_json_validate(texts[0], error),
               *defaults = text ? mt_json_validate(texts[1], error) : NULL;
    bool valid = defaults && mt_task_reader_set_defaults(reader, defaults, error) &&
                 mt_task_reader_add(reader, text, line, error);
    if (valid && workload->defs.at[0].is_stand_in)
        valid = mt_fail(error, "%s", workload->defs.at[0].extras->unread);
    else if (!valid && mt_task_reader_fault(reader).names_key)
        mt_error_prefix(error, "%s: ", mt_task_reader_fault(reader).key);
    mt_task_reader_destroy(reader);
    for (size_t i = 0; i < MT_COUNT_OF(texts); i++)
        free(texts[i]);
    if (valid)
        return workload;
    mt_workload_destroy(workload);
    return NULL;
}
