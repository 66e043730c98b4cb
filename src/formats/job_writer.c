#include "formats/job_writer.h"

#include "base/json.h"
#include "base/text.h"
#include "model/placeholders.h"

#include <inttypes.h>

static void add_seconds(mt_buf *out, const char *key, int64_t time_us, int64_t by_default_us) {
    if (time_us != by_default_us)
        mt_buf_printf(out, ", \"%s\": %.16g", key, (double)time_us / 1e6);
}

static void add_shape(mt_buf *out, const struct mt_shape *shape) {
    static const char *const width_keys[] = {
        [MT_LAYOUT_PROCS] = "procs", [MT_LAYOUT_NODES] = "nodes", [MT_LAYOUT_HOSTS] = "hosts"};
    if (shape->layout != MT_LAYOUT_SINGLE)
        mt_buf_printf(out, ", \"%s\": %u", width_keys[shape->layout], shape->width);
    if (shape->cpus > 1)
        mt_buf_printf(out, ", \"cpus\": %u", shape->cpus);
    if (shape->gpu_milli > 0)
        mt_buf_printf(out, ", \"gpus\": %g", shape->gpu_milli / (double)MT_GPU_MILLI);
    if (shape->memory_bytes > 0)
        mt_buf_printf(out, ", \"memory\": \"%" PRId64 "B\"", shape->memory_bytes);
}

static void add_edges(mt_buf *out, const struct mt_workload *workload, const struct mt_def *def) {
    for (uint32_t i = 0; i < def->edge_count; i++) {
        const struct mt_edge *edge = &workload->edges.at[def->first_edge + i];
        mt_buf_printf(out, "%s%s", i == 0 ? ", \"after\": [" : ", ",
                      edge->bytes > 0 ? "{\"id\": " : "");
        mt_text_add_json(out, edge->name);
        if (edge->bytes > 0)
            mt_buf_printf(out, ", \"bytes\": %" PRId64 "}", edge->bytes);
    }
    mt_buf_add_text(out, def->edge_count > 0 ? "]" : "");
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

static void add_script(mt_buf *out, const char *script) {
    mt_buf escaped = {0};
    mt_placeholders_escape_script(&escaped, script);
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

/* A line of a command list gets no id, so that it is still found after an edit. */
static void add_task(mt_buf *out, const struct mt_workload *workload, const struct mt_def *def) {
    mt_buf_add_text(out, "{");
    if (!def->command || !def->is_anonymous) {
        mt_buf_add_text(out, "\"id\": ");
        mt_text_add_json(out, def->id);
        mt_buf_add_text(out, def->command ? ", " : "");
    }
    if (def->command)
        add_program(out, command_of(def));
    add_shape(out, mt_def_shape(workload, def));
    if (def->terms->priority != 0)
        mt_buf_printf(out, ", \"priority\": %d", def->terms->priority);
    if (def->terms->retries > 0)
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

void mt_job_file_write(FILE *stream, const struct mt_workload *workload) {
    mt_buf out = {0};
    mt_buf_add_text(&out, "{\n  \"name\": ");
    mt_text_add_json(&out, workload->name ? workload->name : "");
    mt_buf_add_text(&out, ",\n  \"tasks\": [");
    MT_EACH (def, workload->defs) {
        mt_buf_printf(&out, "%s\n    ", def == workload->defs.at ? "" : ",");
        if (def->command && command_of(def).kind == MT_COMMAND_SHELL)
            add_script(&out, command_of(def).args.at);
        else
            add_task(&out, workload, def);
        fwrite(out.at, 1, out.count, stream);
        out.count = 0;
    }
    fprintf(stream, "%s\n  ]\n}\n", mt_buf_text(&out));
    MT_RELEASE(out);
}

void mt_json_lines_write(FILE *stream, const char *text) {
    const char *separator = "";
    fputs("{\n  \"tasks\": [", stream);
    for (struct mt_json_walk walk = mt_json_enter_sequence(text); mt_json_step(&walk);
         separator = ",") {
        fprintf(stream, "%s\n    ", separator);
        fwrite(walk.value, 1, (size_t)(walk.next - walk.value), stream);
    }
    fputs("\n  ]\n}\n", stream);
}
