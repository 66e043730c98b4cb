/* `mtsched check` and `mtsched convert` validate a workload, and then describe it or print it as a
 * job file. Neither runs or writes anything. */
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "formats/formats.h"
#include "formats/input.h"
#include "formats/job_writer.h"
#include "formats/sbatch.h"
#include "model/extras.h"
#include "model/requests.h"
#include "model/state.h"

struct chain {
    uint32_t tasks;
    double duration_us;
};

static struct chain longest_chain(const struct mt_workload *workload) {
    struct chain *ending_at = mt_alloc(workload->defs.count, sizeof *ending_at), longest = {0};
    MT_EACH (id, workload->order) {
        const struct mt_def *def = &workload->defs.at[*id];
        struct chain *chain = &ending_at[*id];
        for (uint32_t edge = def->first_edge; edge < def->first_edge + def->edge_count; edge++) {
            struct chain before = ending_at[workload->edges.at[edge].from];
            *chain = (struct chain){MT_MAX(chain->tasks, before.tasks),
                                    MT_MAX(chain->duration_us, before.duration_us)};
        }
        chain->tasks += def->task_count > 0;
        chain->duration_us += def->task_count > 0 ? (double)MT_MAX(def->estimate_us, 0) : 0;
        longest = (struct chain){MT_MAX(longest.tasks, chain->tasks),
                                 MT_MAX(longest.duration_us, chain->duration_us)};
    }
    free(ending_at);
    return longest;
}

static struct mt_shown show_sum(double duration_us) {
    return mt_show_duration((int64_t)MT_MIN(duration_us, 0x1p62));
}

static void describe(const struct mt_workload *workload) {
    uint32_t arrays = 0, multi_node = 0, estimated = 0, commandless = 0;
    double work_us = 0;
    MT_EACH (def, workload->defs) {
        arrays += def->array != NULL;
        multi_node += mt_def_shape(workload, def)->layout != MT_LAYOUT_SINGLE ? def->task_count : 0;
        commandless += def->command || def->is_stand_in ? 0 : def->task_count;
        estimated += def->estimate_us != MT_UNKNOWN_US ? def->task_count : 0;
        work_us += mt_def_estimates_sum_us(def);
    }
    struct chain longest = longest_chain(workload);
    mt_print_line(stdout, "%s is valid: %u task%s, %zu dependenc%s", workload->source,
                  workload->task_count, mt_plural(workload->task_count), workload->edges.count,
                  workload->edges.count == 1 ? "y" : "ies");
    printf("  %u array%s, %u multi-node task%s; the longest chain has %u task%s\n", arrays,
           mt_plural(arrays), multi_node, mt_plural(multi_node), longest.tasks,
           mt_plural(longest.tasks));
    if (estimated > 0)
        printf("  estimates (of %u task%s): %s in all, %s on the critical path\n", estimated,
               mt_plural(estimated), show_sum(work_us).text, show_sum(longest.duration_us).text);
    if (commandless > 0)
        printf("  %u task%s no \"command\" or \"call\", which `run` needs\n", commandless,
               commandless == 1 ? " has" : "s have");
}

static void convert_script(const char *source, const char *text, struct mt_words settings) {
    mt_buf job = {0};
    mt_strings warnings = {0};
    struct mt_error unused;
    mt_sbatch_translate(&job, source, text, &(struct mt_read_options){.settings = settings},
                        &warnings, &unused);
    mt_job_text_write(stdout, mt_buf_text(&job), settings);
    mt_strings_release(&warnings);
    MT_RELEASE(job);
}

/* A job file is printed as it stands in `text`, less its comments. */
static void convert(const struct mt_workload *workload, enum mt_format format, const char *text,
                    struct mt_words settings) {
    if (format == MT_FORMAT_JSON)
        mt_job_text_write(stdout, text, settings);
    else if (format == MT_FORMAT_JSON_LINES)
        mt_json_lines_write(stdout, text, settings);
    else if (format == MT_FORMAT_SBATCH)
        convert_script(workload->source, text, settings);
    else
        mt_job_file_write(stdout, workload, settings);
}

static int read_and_print(struct mt_settings *settings, bool converts) {
    const char *path = mt_input_name(settings->run.file);
    struct mt_error *error = &settings->error;
    struct mt_read_options reading = settings->run.reading;
    reading.keeps_original = converts;
    mt_buf content = {0};
    enum mt_format found = MT_FORMAT_BY_CONTENT;
    struct mt_workload *workload = NULL;
    if (mt_read_input(settings->run.file, &content, error)) {
        found = reading.format != MT_FORMAT_BY_CONTENT ? reading.format
                                                       : mt_format_of(path, mt_buf_text(&content));
        workload = mt_workload_parse(path, mt_buf_text(&content), &reading, error);
    }
    bool valid = workload && mt_workload_resolve(workload, error);
    if (valid && mt_speaks_for_all()) {
        if (converts)
            convert(workload->original ? workload->original : workload, found,
                    mt_buf_text(&content), reading.settings);
        else
            describe(workload);
        mt_workload_warn_of_lists(workload);
        MT_EACH (warning, workload->warnings)
            mt_say("warning: %s", *warning);
    }
    mt_workload_destroy(workload);
    MT_RELEASE(content);
    return valid ? MT_EXIT_OK : mt_usage_error(error->text);
}

int mt_command_check(struct mt_settings *settings) {
    return read_and_print(settings, false);
}

int mt_command_convert(struct mt_settings *settings) {
    return read_and_print(settings, true);
}
