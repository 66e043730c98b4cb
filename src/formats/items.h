/* Adds the items of an array: those that are listed, one for each line of a file that is not blank,
 * or one for each row of a table. */
#ifndef MT_FORMATS_ITEMS_H
#define MT_FORMATS_ITEMS_H

#include "model/command.h"
#include "model/workload.h"

bool mt_items_add(struct mt_workload *workload, struct mt_array *array, const char *item,
                  struct mt_error *error);
/* Reads the text of a list, and notes it in the workload for the definition that is added next. */
bool mt_items_load(struct mt_workload *workload, const char *path, mt_buf *content,
                   struct mt_error *error);
bool mt_items_read(struct mt_workload *workload, struct mt_array *array, const char *path,
                   struct mt_error *error);

bool mt_is_named_as_table(const char *path);
/* For a file that is read as a table only because of its name. `line` is the task's. */
void mt_warn_of_assumed_header(struct mt_workload *workload, uint32_t line, const char *path);

/* The table of a product may lack columns that another entry has. */
enum mt_column_demand { MT_COLUMNS_MUST_EXIST, MT_COLUMNS_MAY_LACK };

/* Each item is a row, followed by its value in each of `columns`: see MT_COLUMN_SEPARATOR. The
 * `requested` columns only help to find the header. */
bool mt_items_read_table(struct mt_workload *workload, struct mt_array *array, const char *path,
                         struct mt_words columns, struct mt_words requested,
                         enum mt_column_demand demand, struct mt_error *error);

#endif
