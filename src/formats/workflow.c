#include "formats/workflow.h"

#include "base/units.h"

#include <math.h>
#include <string.h>

#define LARGEST_BYTES 0x1p52

uint32_t mt_workflow_mention(struct mt_workflow *workflow, const char *id, uint32_t line) {
    uint32_t task = mt_names_intern(&workflow->ids, id);
    if (task == workflow->tasks.count)
        MT_PUSH(workflow->tasks, (struct mt_recorded_task){.mention_line = line});
    return task;
}

uint32_t mt_workflow_define(struct mt_workflow *workflow, const char *id, uint32_t line,
                            struct mt_error *error) {
    uint32_t task = mt_workflow_mention(workflow, id, line);
    if (workflow->tasks.at[task].line > 0) {
        mt_error_set(error, "duplicate id \"%.200s\", first used on line %u", id,
                     workflow->tasks.at[task].line);
        return MT_NONE;
    }
    workflow->tasks.at[task].line = line;
    MT_PUSH(workflow->file_order, task);
    return task;
}

void mt_workflow_offer_category(struct mt_workflow *workflow, uint32_t task, const char *category) {
    if (!category || category[strspn(category, " \t\r\n")] == '\0' ||
        workflow->tasks.at[task].category)
        return;
    uint32_t id = mt_names_intern(&workflow->categories, category);
    workflow->tasks.at[task].category = workflow->categories.names.at[id];
}

void mt_workflow_use_file(struct mt_workflow *workflow, uint32_t task, const char *name,
                          bool is_output, double bytes) {
    uint32_t file = mt_names_intern(&workflow->files, name);
    if (is_output)
        MT_PUSH(workflow->tasks.at[task].outputs, (struct mt_file_use){file, bytes});
    else
        MT_PUSH(workflow->tasks.at[task].inputs, file);
}

void mt_workflow_add_edge(struct mt_workflow *workflow, uint32_t parent, uint32_t child) {
    MT_PUSH(workflow->tasks.at[child].parents, parent);
}

/* Marks hold the number of the child, or of the edge, that last saw a file or a parent. */
struct marks {
    uint32_t *read_by, *counted_in, *parent_of;
    uint32_t edges;
};

static void add_edges(const struct mt_workflow *workflow, uint32_t child, struct marks *marks,
                      struct mt_workload *workload) {
    MT_EACH (file, workflow->tasks.at[child].inputs)
        marks->read_by[*file] = child + 1;
    MT_EACH (parent, workflow->tasks.at[child].parents) {
        if (marks->parent_of[*parent] == child + 1)
            continue;
        marks->parent_of[*parent] = child + 1;
        marks->edges++;
        double bytes = 0;
        MT_EACH (output, workflow->tasks.at[*parent].outputs) {
            if (marks->read_by[output->file] == child + 1 &&
                marks->counted_in[output->file] != marks->edges)
                bytes += fmax(output->bytes, 0);
            marks->counted_in[output->file] = marks->edges;
        }
        mt_workload_add_edge(workload, MT_AFTER, workflow->ids.names.at[*parent],
                             (int64_t)fmin(bytes, LARGEST_BYTES));
    }
}

static bool add_task(const struct mt_workflow *workflow, uint32_t id, struct mt_workload *workload,
                     const struct mt_read_options *options, struct mt_error *error) {
    const struct mt_recorded_task *task = &workflow->tasks.at[id];
    struct mt_draft draft = mt_draft_default();
    draft.id = workflow->ids.names.at[id];
    draft.category = task->category;
    draft.line = task->line;
    if (task->has_runtime &&
        !mt_duration_of_seconds(fmax(task->runtime_s, 0), &draft.estimate_us, error))
        return false;
    if (options->keeps_requests) {
        draft.shape.cpus = (uint32_t)fmin(fmax(ceil(task->cores), 1), MT_MAX_WIDTH);
        draft.shape.memory_bytes = (int64_t)fmin(fmax(task->memory_bytes, 0), LARGEST_BYTES);
    }
    return mt_workload_add(workload, &draft, error);
}

static void warn_of_oddities(const struct mt_workflow *workflow, struct mt_workload *workload) {
    uint32_t negative = 0, missing = 0;
    MT_EACH (task, workflow->tasks) {
        negative += task->runtime_s < 0;
        missing += !task->has_runtime;
        MT_EACH (output, task->outputs)
            negative += output->bytes < 0;
    }
    if (negative > 0)
        MT_PUSH(workload->warnings,
                mt_format("%s: negative runtimes and sizes count as 0; there are %u",
                          workload->source, negative));
    if (missing > 0)
        MT_PUSH(workload->warnings, mt_format("%s: %u task%s without a runtime", workload->source,
                                              missing, mt_plural(missing)));
}

bool mt_workflow_export(const struct mt_workflow *workflow, struct mt_workload *workload,
                        const struct mt_read_options *options, struct mt_error *error) {
    for (size_t id = 0; id < workflow->tasks.count; id++)
        if (workflow->tasks.at[id].line == 0)
            return mt_fail(error, "%u: unknown task \"%.200s\"",
                           workflow->tasks.at[id].mention_line, workflow->ids.names.at[id]);
    size_t files = workflow->files.names.count;
    struct marks marks = {mt_alloc(files, sizeof(uint32_t)), mt_alloc(files, sizeof(uint32_t)),
                          mt_alloc(workflow->tasks.count, sizeof(uint32_t)), 0};
    bool valid = true;
    for (size_t i = 0; valid && i < workflow->file_order.count; i++) {
        uint32_t id = workflow->file_order.at[i];
        add_edges(workflow, id, &marks, workload);
        valid = add_task(workflow, id, workload, options, error) ||
                mt_fail_in(error, "%u: ", workflow->tasks.at[id].line);
    }
    warn_of_oddities(workflow, workload);
    free(marks.read_by);
    free(marks.counted_in);
    free(marks.parent_of);
    return valid;
}

void mt_workflow_release(struct mt_workflow *workflow) {
    MT_EACH (task, workflow->tasks) {
        MT_RELEASE(task->parents);
        MT_RELEASE(task->inputs);
        MT_RELEASE(task->outputs);
    }
    MT_RELEASE(workflow->tasks);
    MT_RELEASE(workflow->file_order);
    mt_names_release(&workflow->ids);
    mt_names_release(&workflow->files);
    mt_names_release(&workflow->categories);
}
