/* Reads a Pegasus DAX file: each <job> with its <uses>, and each <child> with its <parent>. The
 * counts that the file declares are ignored. */
#include "formats/readers.h"

#ifndef MT_HAVE_EXPAT

bool mt_dax_read(struct mt_workload *workload, char *text, const struct mt_read_options *options,
                 struct mt_error *error) {
    (void)workload, (void)text, (void)options;
    return mt_fail(error, "1: this mtsched was built without expat, so it cannot read DAX files");
}

#else

#include "base/units.h"
#include "formats/workflow.h"

#include <ctype.h>
#include <expat.h>
#include <string.h>

enum { DEEPEST_NESTING = 64, CHUNK_BYTES = 1 << 20 };

struct dax {
    XML_Parser parser;
    struct mt_workload *workload;
    struct mt_workflow workflow;
    int depth;
    uint32_t job, child;
    bool has_failed, is_in_runtime;
    mt_buf runtime; /* the text of a job's <profile key="runtime"> */
    struct mt_error *error;
};

static uint32_t current_line(const struct dax *dax) {
    return (uint32_t)XML_GetCurrentLineNumber(dax->parser);
}

static void give_up(struct dax *dax) {
    mt_error_prefix(dax->error, "%u: ", current_line(dax));
    dax->has_failed = true;
    XML_StopParser(dax->parser, XML_FALSE);
}

static const char *attribute(const char **attributes, const char *name) {
    for (; *attributes; attributes += 2)
        if (strcmp(*attributes, name) == 0)
            return attributes[1];
    return NULL;
}

static bool read_number(struct dax *dax, const char **attributes, const char *name, double *value) {
    const char *text = attribute(attributes, name);
    return !text || mt_parse_number(text, value, dax->error) ||
           mt_fail_in(dax->error, "%s: ", name);
}

static bool read_job(struct dax *dax, const char **attributes) {
    const char *id = attribute(attributes, "id");
    if (!id)
        return mt_fail(dax->error, "<job> has no id");
    if ((dax->job = mt_workflow_define(&dax->workflow, id, current_line(dax), dax->error)) ==
        MT_NONE)
        return false;
    mt_workflow_offer_category(&dax->workflow, dax->job, attribute(attributes, "name"));
    struct mt_recorded_task *task = &dax->workflow.tasks.at[dax->job];
    task->has_runtime = attribute(attributes, "runtime") != NULL;
    return read_number(dax, attributes, "runtime", &task->runtime_s) &&
           read_number(dax, attributes, "cores", &task->cores);
}

static bool read_use(struct dax *dax, const char **attributes) {
    const char *file = attribute(attributes, "file"), *link = attribute(attributes, "link");
    double bytes = 0;
    if (!file && !(file = attribute(attributes, "name")))
        return mt_fail(dax->error, "<uses> names no file");
    if (!read_number(dax, attributes, "size", &bytes))
        return false;
    for (int is_output = 0; link && is_output <= 1; is_output++)
        if (strcmp(link, is_output ? "output" : "input") == 0 || strcmp(link, "inout") == 0)
            mt_workflow_use_file(&dax->workflow, dax->job, file, is_output, bytes);
    return true;
}

static bool read_reference(struct dax *dax, const char *element, const char **attributes) {
    const char *id = attribute(attributes, "ref");
    if (!id)
        return mt_fail(dax->error, "<%s> has no ref", element);
    uint32_t task = mt_workflow_mention(&dax->workflow, id, current_line(dax));
    if (dax->depth == 2)
        dax->child = task;
    else
        mt_workflow_add_edge(&dax->workflow, task, dax->child);
    return true;
}

static bool read_element(struct dax *dax, const char *name, const char **attributes) {
    if (dax->depth > DEEPEST_NESTING)
        return mt_fail(dax->error, "nested more than %d levels deep", DEEPEST_NESTING);
    if (dax->depth == 1 && strcmp(name, "adag") != 0)
        return mt_fail(dax->error, "not a DAX file: the root element is <%.60s>, not <adag>", name);
    if (dax->depth == 1 && attribute(attributes, "name"))
        dax->workload->name = mt_strdup(attribute(attributes, "name"));
    if (dax->depth == 2)
        dax->job = dax->child = MT_NONE;
    if (dax->depth == 2 &&
        (strcmp(name, "job") == 0 || strcmp(name, "dag") == 0 || strcmp(name, "dax") == 0))
        return read_job(dax, attributes);
    if (dax->depth == 3 && dax->job != MT_NONE && strcmp(name, "uses") == 0)
        return read_use(dax, attributes);
    const char *key = attribute(attributes, "key");
    dax->is_in_runtime = dax->depth == 3 && dax->job != MT_NONE && strcmp(name, "profile") == 0 &&
                         key && strcmp(key, "runtime") == 0 &&
                         !dax->workflow.tasks.at[dax->job].has_runtime;
    dax->runtime.count = 0;
    if ((dax->depth == 2 && strcmp(name, "child") == 0) ||
        (dax->depth == 3 && dax->child != MT_NONE && strcmp(name, "parent") == 0))
        return read_reference(dax, name, attributes);
    return true;
}

static void on_start(void *context, const char *name, const char **attributes) {
    struct dax *dax = context;
    const char *colon = strrchr(name, ':');
    dax->depth++;
    if (!dax->has_failed && !read_element(dax, colon ? colon + 1 : name, attributes))
        give_up(dax);
}

static void on_text(void *context, const char *text, int length) {
    struct dax *dax = context;
    for (int i = 0; dax->is_in_runtime && i < length; i++)
        MT_PUSH(dax->runtime, (uint8_t)(isspace((unsigned char)text[i]) ? ' ' : text[i]));
}

static void on_end(void *context, const char *name) {
    struct dax *dax = context;
    (void)name;
    dax->depth--;
    if (!dax->is_in_runtime || dax->has_failed)
        return;
    struct mt_recorded_task *task = &dax->workflow.tasks.at[dax->job];
    dax->is_in_runtime = false;
    task->has_runtime = true;
    if (!mt_parse_number(mt_buf_text(&dax->runtime), &task->runtime_s, dax->error)) {
        mt_error_prefix(dax->error, "runtime: ");
        give_up(dax);
    }
}

/* Without a document type there are no entities, to fetch or to expand. */
static void on_doctype(void *context, const char *name, const char *system, const char *public_id,
                       int has_subset) {
    struct dax *dax = context;
    (void)name, (void)public_id;
    if (!has_subset && !system)
        return;
    mt_error_set(
        dax->error,
        "a DOCTYPE with declarations or a DTD is not allowed: entities are never expanded");
    give_up(dax);
}

bool mt_dax_read(struct mt_workload *workload, char *text, const struct mt_read_options *options,
                 struct mt_error *error) {
    /* Text that was saved as UTF-16 has been converted, whatever its declaration still says. */
    bool is_latin = strcasestr(text, "encoding=\"ISO-8859-1\"") != NULL;
    struct dax dax = {.parser = XML_ParserCreate(is_latin ? NULL : "UTF-8"),
                      .workload = workload,
                      .error = error};
    if (!dax.parser)
        return mt_fail(error, "1: out of memory");
    XML_SetUserData(dax.parser, &dax);
    XML_SetElementHandler(dax.parser, on_start, on_end);
    XML_SetCharacterDataHandler(dax.parser, on_text);
    XML_SetStartDoctypeDeclHandler(dax.parser, on_doctype);
    bool valid = true;
    for (size_t size = 1; valid && size > 0; text += size) {
        size = strnlen(text, CHUNK_BYTES);
        valid = XML_Parse(dax.parser, text, (int)size, size == 0) == XML_STATUS_OK;
    }
    if (!valid && !dax.has_failed)
        mt_error_set(error, "%u:%lu: bad XML: %s", current_line(&dax),
                     XML_GetCurrentColumnNumber(dax.parser) + 1,
                     XML_ErrorString(XML_GetErrorCode(dax.parser)));
    valid = valid && mt_workflow_export(&dax.workflow, workload, options, error);
    XML_ParserFree(dax.parser);
    MT_RELEASE(dax.runtime);
    mt_workflow_release(&dax.workflow);
    return valid;
}

#endif
