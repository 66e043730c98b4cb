#include "formats/job_writer.h"

#include "base/text.h"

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

void mt_job_file_write(FILE *stream, const struct mt_workload *workload) {
    mt_buf out = {0};
    mt_buf_add_text(&out, "{\n  \"name\": ");
    mt_text_add_json(&out, workload->name ? workload->name : "");
    mt_buf_add_text(&out, ",\n  \"tasks\": [");
    MT_EACH (def, workload->defs) {
        mt_buf_printf(&out, "%s\n    {\"id\": ", def == workload->defs.at ? "" : ",");
        mt_text_add_json(&out, def->id);
        add_shape(&out, mt_def_shape(workload, def));
        add_seconds(&out, "estimate", def->estimate_us, MT_UNKNOWN_US);
        add_seconds(&out, "duration", def->duration_us, MT_UNKNOWN_US);
        add_seconds(&out, "submit_at", def->submit_at_us, 0);
        add_seconds(&out, "restart_overhead", def->terms->restart_overhead_us, 0);
        mt_buf_add_text(&out, def->terms->preempt == MT_PREEMPT_CHECKPOINT
                                  ? ", \"preempt\": \"checkpoint\""
                                  : "");
        add_edges(&out, workload, def);
        mt_buf_add_text(&out, "}");
        fwrite(out.at, 1, out.count, stream);
        out.count = 0;
    }
    fprintf(stream, "%s\n  ]\n}\n", mt_buf_text(&out));
    MT_RELEASE(out);
}
