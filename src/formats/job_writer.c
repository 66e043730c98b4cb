#include "formats/job_writer.h"

#include "base/json.h"
#include "base/text.h"
#include "formats/settings.h"
#include "model/placeholders.h"

#include <inttypes.h>
#include <string.h>

static void add_seconds(mt_buf *out, const char *key, int64_t time_us, int64_t by_default_us) {
    if (time_us != by_default_us)
        mt_buf_printf(out, ", \"%s\": %.16g", key, (double)time_us / 1e6);
}

static void add_shape(mt_buf *out, const struct mt_shape *shape, unsigned stated) {
    static const char *const width_keys[] = {
        [MT_LAYOUT_PROCS] = "procs", [MT_LAYOUT_NODES] = "nodes", [MT_LAYOUT_HOSTS] = "hosts"};
    if (shape->layout != MT_LAYOUT_SINGLE)
        mt_buf_printf(out, ", \"%s\": %u", width_keys[shape->layout], shape->width);
    if (shape->cpus > 1 || (stated & MT_STATED_CPUS))
        mt_buf_printf(out, ", \"cpus\": %u", shape->cpus);
    if (shape->gpu_milli > 0)
        mt_buf_printf(out, ", \"gpus\": %g", shape->gpu_milli / (double)MT_GPU_MILLI);
    if (shape->memory_bytes > 0 || (stated & MT_STATED_MEMORY))
        mt_buf_printf(out, ", \"memory\": \"%" PRId64 "B\"", shape->memory_bytes);
}

static void add_edges(mt_buf *out, const struct mt_workload *workload, const struct mt_def *def) {
    struct mt_edges edges = mt_def_written_edges(workload, def);
    for (uint32_t i = 0; i < edges.count; i++) {
        const struct mt_edge *edge = &edges.at[i];
        mt_buf_printf(out, "%s%s", i == 0 ? ", \"after\": [" : ", ",
                      edge->bytes > 0 ? "{\"id\": " : "");
        mt_text_add_json(out, edge->name);
        if (edge->bytes > 0)
            mt_buf_printf(out, ", \"bytes\": %" PRId64 "}", edge->bytes);
    }
    mt_buf_add_text(out, edges.count > 0 ? "]" : "");
}

static void add_forwards(mt_buf *out, const char *key, struct mt_words pairs) {
    if (pairs.size == 0)
        return;
    mt_buf_printf(out, ", \"%s\": {", key);
    for (const char *source; (source = mt_words_next(&pairs));) {
        mt_text_add_json(out, source);
        mt_buf_add_text(out, ": ");
        mt_text_add_json(out, mt_words_next(&pairs));
        mt_buf_add_text(out, pairs.size > 0 ? ", " : "}");
    }
}

static struct mt_command command_of(const struct mt_def *def) {
    return mt_command_decode(mt_reader_of(def->command, def->command_size));
}

static void add_script(mt_buf *out, const char *script, struct mt_write_style style) {
    mt_buf escaped = {0};
    (style.escape ? style.escape : mt_buf_add_text)(&escaped, script);
    mt_text_add_json(out, mt_buf_text(&escaped));
    MT_RELEASE(escaped);
}

static void add_program(mt_buf *out, struct mt_command command) {
    mt_buf_add_text(out, "\"command\": [");
    for (const char *word; (word = mt_words_next(&command.args));) {
        mt_text_add_json(out, word);
        mt_buf_add_text(out, command.args.size > 0 ? ", " : "]");
    }
    add_forwards(out, "pipe_forward", command.forwards[MT_FORWARD_PIPE]);
    add_forwards(out, "file_forward", command.forwards[MT_FORWARD_FILE]);
    mt_buf_add_text(out, command.is_pmc ? ", \"pmc\": true" : "");
}

static void add_task(mt_buf *out, const struct mt_workload *workload, const struct mt_def *def,
                     unsigned stated) {
    mt_buf_add_text(out, "{");
    if (!def->command || !def->is_anonymous) {
        mt_buf_add_text(out, "\"id\": ");
        mt_text_add_json(out, def->id);
        mt_buf_add_text(out, def->command ? ", " : "");
    }
    if (def->command)
        add_program(out, command_of(def));
    if (def->category) {
        mt_buf_add_text(out, ", \"category\": ");
        mt_text_add_json(out, def->category);
    }
    add_shape(out, mt_def_shape(workload, def), stated);
    if (def->terms->priority != 0 || (stated & MT_STATED_PRIORITY))
        mt_buf_printf(out, ", \"priority\": %d", def->terms->priority);
    if (def->terms->retries > 0 || (stated & MT_STATED_RETRIES))
        mt_buf_printf(out, ", \"retries\": %u", def->terms->retries);
    add_seconds(out, "estimate", def->estimate_us, MT_UNKNOWN_US);
    add_seconds(out, "duration", def->duration_us, MT_UNKNOWN_US);
    add_seconds(out, "submit_at", def->submit_at_us, 0);
    add_seconds(out, "restart_overhead", def->terms->restart_overhead_us, 0);
    if (def->terms->preempt == MT_PREEMPT_CHECKPOINT)
        mt_buf_add_text(out, ", \"preempt\": \"checkpoint\"");
    add_edges(out, workload, def);
    mt_buf_add_text(out, "}");
}

/* A line of a command list gets no id, so that it is still found after an edit. */
void mt_job_task_write(mt_buf *out, const struct mt_workload *workload, const struct mt_def *def,
                       struct mt_write_style style) {
    if (def->command && command_of(def).kind == MT_COMMAND_SHELL)
        add_script(out, command_of(def).args.at, style);
    else
        add_task(out, workload, def, style.keeps_stated ? def->stated : 0);
}

/* cJSON would not print numbers as they were typed. */
static void add_value(mt_buf *out, const cJSON *value) {
    if (cJSON_IsString(value)) {
        mt_text_add_json(out, value->valuestring);
    } else if (cJSON_IsNumber(value)) {
        mt_buf_add_text(out, value->valuestring);
    } else if (cJSON_IsArray(value) || cJSON_IsObject(value)) {
        mt_buf_add_text(out, cJSON_IsArray(value) ? "[" : "{");
        for (const cJSON *member = value->child; member; member = member->next) {
            if (cJSON_IsObject(value)) {
                mt_text_add_json(out, member->string);
                mt_buf_add_text(out, ": ");
            }
            add_value(out, member);
            mt_buf_add_text(out, member->next ? ", " : "");
        }
        mt_buf_add_text(out, cJSON_IsArray(value) ? "]" : "}");
    } else {
        mt_buf_add_text(out, cJSON_IsNull(value) ? "null" : cJSON_IsTrue(value) ? "true" : "false");
    }
}

/* Prints the "defaults" member, with a comma after it: the file's own, if any, overridden by the
 * settings. Returns whether command strings then go to a POSIX shell. */
static bool write_defaults(FILE *stream, const char *own, struct mt_words settings) {
    if (settings.size == 0)
        return true;
    struct mt_error unused;
    cJSON *defaults = mt_json_parse(own ? own : "{}"),
          *parsed = mt_settings_parse(settings, &unused);
    MT_ASSERT(parsed);
    mt_settings_apply(defaults, parsed);
    mt_buf text = {0}, shell = {0};
    add_value(&text, defaults);
    fprintf(stream, "\n  \"defaults\": %s,", mt_buf_text(&text));
    const cJSON *list = cJSON_GetObjectItemCaseSensitive(defaults, "shell");
    for (const cJSON *word = list ? list->child : NULL; word; word = word->next)
        mt_words_add(&shell, word->valuestring);
    bool is_posix = mt_shell_is_posix(mt_words_of(&shell));
    MT_RELEASE(text);
    MT_RELEASE(shell);
    cJSON_Delete(defaults);
    cJSON_Delete(parsed);
    return is_posix;
}

void mt_job_file_write(FILE *stream, const struct mt_workload *workload, struct mt_words settings) {
    mt_buf out = {0};
    mt_text_add_json(&out, workload->name ? workload->name : "");
    fprintf(stream, "{\n  \"name\": %s,", mt_buf_text(&out));
    bool is_posix = write_defaults(stream, NULL, settings);
    struct mt_write_style style = {
        is_posix ? mt_placeholders_escape_script : mt_placeholders_escape, settings.size > 0};
    fputs("\n  \"tasks\": [", stream);
    MT_EACH (def, workload->defs) {
        out.count = 0;
        mt_buf_printf(&out, "%s\n    ", def == workload->defs.at ? "" : ",");
        mt_job_task_write(&out, workload, def, style);
        fwrite(out.at, 1, out.count, stream);
    }
    fputs("\n  ]\n}\n", stream);
    MT_RELEASE(out);
}

static void write_tasks(FILE *stream, struct mt_json_walk walk) {
    fputs("\n  \"tasks\": [", stream);
    for (const char *separator = ""; mt_json_step(&walk); separator = ",") {
        fprintf(stream, "%s\n    ", separator);
        fwrite(walk.value, 1, (size_t)(walk.next - walk.value), stream);
    }
    fputs("\n  ]\n}\n", stream);
}

void mt_json_lines_write(FILE *stream, const char *text, struct mt_words settings) {
    fputs("{", stream);
    write_defaults(stream, NULL, settings);
    write_tasks(stream, mt_json_enter_sequence(text));
}

void mt_job_text_write(FILE *stream, const char *text, struct mt_words settings) {
    if (settings.size == 0) {
        fputs(text, stream);
        return;
    }
    const char *top = text + strspn(text, " \t\r\n"), *defaults = NULL, *tasks = top;
    fputs("{", stream);
    for (struct mt_json_walk walk = mt_json_enter(top); *top == '{' && mt_json_step(&walk);) {
        cJSON *key = mt_json_parse(walk.key);
        if (strcmp(key->valuestring, "defaults") == 0)
            defaults = walk.value;
        else if (strcmp(key->valuestring, "tasks") == 0)
            tasks = walk.value;
        else
            fprintf(stream, "\n  %.*s,", (int)(walk.next - walk.key), walk.key);
        cJSON_Delete(key);
    }
    write_defaults(stream, defaults, settings);
    write_tasks(stream, mt_json_enter(tasks));
}
