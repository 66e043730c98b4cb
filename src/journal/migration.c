#include "journal/migration.h"

#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/home.h"
#include "journal/submissions.h"
#include "model/encoding.h"
#include "model/placeholders.h"

#include <string.h>

/* Records. Format 1 numbered the types from 1, in the order that they still have. */

enum { LAST_OLD_TYPE = 15 };

static int64_t get_quantity(struct mt_reader *in) {
    return (int64_t)mt_get_at_most(in, INT64_MAX / 8) - 1;
}

static void translate_run(mt_buf *out, struct mt_reader *in) {
    struct mt_run_record run = {0};
    run.session = mt_get_u32(in);
    run.task_count = mt_get_u32(in);
    run.def_count = mt_get_u32(in);
    run.last_anonymous = mt_get_u32(in);
    mt_get_fixed(in, 8); /* a hash of all definitions */
    run.began_us = get_quantity(in);
    run.began_wall_clock_us = get_quantity(in);
    run.earlier_busy_ms = get_quantity(in);
    run.earlier_offered_ms = get_quantity(in);
    run.source = mt_get_text(in);
    run.name = mt_get_text(in);
    run.is_simulated = mt_get_uint(in) != 0;
    run.is_replay = in->left > 0 && mt_get_uint(in) != 0;
    mt_put_run(out, &run);
}

static void translate_def(mt_buf *out, struct mt_reader *in) {
    struct mt_def_record def = {.generation = 1};
    struct mt_draft outline = mt_draft_default();
    def.def = mt_get_u32(in);
    def.first_task = mt_get_u32(in);
    def.task_count = mt_get_u32(in);
    def.last_number = mt_get_u32(in);
    def.key = mt_get_fixed(in, 8);
    def.content = mt_get_fixed(in, 8);
    outline.id = mt_get_text(in);
    def.elements = (enum mt_elements)mt_get_at_most(in, MT_ELEMENTS_ITEMS);
    outline.submit_at_us = get_quantity(in);
    outline.estimate_us = get_quantity(in);
    outline.terms.time_limit_us = get_quantity(in);
    outline.shape.memory_bytes = get_quantity(in);
    def.is_submitted = in->left > 0 && mt_get_uint(in) != 0;
    mt_put_def(out, &def, &outline);
}

static void translate_list(mt_buf *out, enum mt_record_type type, struct mt_reader *in) {
    uint32_t def = mt_get_u32(in), position = type == MT_RECORD_EDGES ? 0 : mt_get_u32(in);
    struct mt_open_list list = mt_list_begin(out, type, def, position);
    if (type != MT_RECORD_ITEMS)
        mt_buf_add(out, in->at, in->left);
    while (type == MT_RECORD_ITEMS && in->left > 0) {
        mt_put_uint(out, mt_get_uint(in));
        mt_put_fixed(out, mt_get_fixed(in, 8), 8);
        mt_put_text(out, NULL);
    }
    mt_list_end(out, list);
}

static struct mt_origin get_origin(struct mt_reader *in) {
    struct mt_origin origin = {.names_files = true};
    if (in->left == 0)
        return origin;
    origin.retired_in = mt_get_u32(in);
    origin.key = mt_get_fixed(in, 8);
    origin.content = mt_get_fixed(in, 8);
    mt_get_uint(in); /* whether it had `after` */
    origin.anonymous_id = mt_get_u32(in);
    origin.item_number = mt_get_u32(in);
    origin.item_key = origin.item_number > 0 ? mt_get_fixed(in, 8) : 0;
    return origin;
}

static void translate_attempt(mt_buf *out, enum mt_record_type type, struct mt_reader *in) {
    struct mt_attempt_record attempt = mt_get_attempt_head(in, type);
    const char *reason = attempt.reason ? attempt.reason : "";
    enum mt_cause stated = strstr(reason, "exceeded its time limit")     ? MT_CAUSE_TIME_LIMIT
                           : strstr(reason, "exceeded its memory limit") ? MT_CAUSE_MEMORY_LIMIT
                                                                         : MT_CAUSE_NONE;
    attempt.cause = mt_cause_of(attempt.outcome, stated, attempt.exit_code, attempt.signal);
    attempt.generation = attempt.state == MT_SUCCEEDED ? attempt.session : 1;
    attempt.dependency_stamp = MT_NO_STAMP;
    attempt.shape = (struct mt_attempt_shape){0};
    if (type == MT_RECORD_RETIRED) {
        struct mt_origin origin = get_origin(in);
        mt_put_retired(out, &attempt, &origin);
    } else {
        mt_put_attempt(out, type, &attempt);
    }
}

/* Submissions. */

static void translate_command(mt_buf *out, struct mt_reader in) {
    struct mt_command command = {.kind =
                                     (enum mt_command_kind)mt_get_at_most(&in, MT_COMMAND_CALL)};
    command.launch = (enum mt_launch)mt_get_at_most(&in, MT_LAUNCH_EACH);
    command.args = mt_get_words(&in);
    command.env = mt_get_words(&in);
    for (int path = 0; path < MT_PATH_COUNT; path++)
        command.paths[path] = mt_get_optional_text(&in);
    /* The rest is absent where none of it is set, and then reads as zeros. */
    command.columns = mt_get_words(&in);
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        command.forwards[kind] = mt_get_words(&in);
    command.is_pmc = mt_get_uint(&in) != 0;
    mt_command_encode(out, &command);
}

static void get_requests(struct mt_reader *in, struct mt_draft *draft, struct mt_names *resources) {
    struct mt_shape *shape = &draft->shape;
    shape->memory_bytes = (int64_t)mt_get_at_most(in, INT64_MAX);
    shape->layout = (uint32_t)mt_get_at_most(in, MT_LAYOUT_HOSTS);
    shape->width = mt_get_u32(in);
    shape->cpus = mt_get_u32(in);
    shape->gpu_milli = mt_get_u32(in);
    shape->is_call = mt_get_u32(in);
    shape->need_count = (uint32_t)mt_get_at_most(in, MT_MAX_NEEDS);
    for (uint32_t i = 0; i < shape->need_count; i++) {
        shape->needs[i].resource = mt_names_intern(resources, mt_get_text(in));
        shape->needs[i].amount = mt_get_u32(in);
    }
    draft->terms.time_limit_us = mt_get_int(in);
    draft->terms.restart_overhead_us = mt_get_int(in);
    draft->terms.priority = (int32_t)mt_get_int(in);
    draft->terms.retries = mt_get_u32(in);
    draft->terms.crash_limit = mt_get_u32(in);
    draft->terms.max_parallel = mt_get_u32(in);
    draft->terms.procs_per_node = mt_get_u32(in);
    draft->terms.preempt = mt_get_u32(in);
}

static void get_times(struct mt_reader *in, struct mt_draft *draft, struct mt_arena *arena) {
    draft->estimate_us = mt_get_int(in);
    draft->duration_us = mt_get_int(in);
    draft->submit_at_us = mt_get_int(in);
    MT_VEC(struct mt_host_estimate) entries = {0};
    for (const char *host; (host = mt_get_optional_text(in));)
        MT_PUSH(entries, (struct mt_host_estimate){host, mt_get_int(in)});
    MT_PUSH(entries, (struct mt_host_estimate){0});
    draft->host_estimates = mt_arena_copy(arena, entries.at, entries.count * sizeof *entries.at);
    MT_RELEASE(entries);
}

static struct mt_array *get_array(struct mt_reader *in) {
    enum mt_elements elements = (enum mt_elements)mt_get_at_most(in, MT_ELEMENTS_ITEMS);
    if (elements == MT_ELEMENTS_NONE)
        return NULL;
    struct mt_array *array = mt_alloc(1, sizeof *array);
    for (uint64_t left = mt_get_at_most(in, MT_MAX_TASKS); left > 0 && !in->bad; left--) {
        if (elements == MT_ELEMENTS_ITEMS)
            mt_array_add_item(array, mt_get_text(in));
        else
            mt_get_range(in, array, MT_MAX_TASKS);
    }
    return array;
}

static void add_submitted_def(struct mt_workload *batch, struct mt_reader *in) {
    struct mt_draft draft = {.id = mt_get_optional_text(in)};
    mt_buf command = {0};
    draft.line = mt_get_u32(in);
    translate_command(&command, mt_get_bytes(in));
    draft.command = mt_reader_of(command.at, command.count);
    get_requests(in, &draft, &batch->resources);
    get_times(in, &draft, &batch->arena);
    draft.array = get_array(in);
    for (uint32_t left = mt_get_u32(in); left > 0 && !in->bad; left--) {
        enum mt_edge_kind kind = (enum mt_edge_kind)mt_get_at_most(in, MT_AFTER_EACH);
        const char *name = mt_get_text(in);
        mt_workload_add_edge(batch, kind, name, mt_get_int(in));
        MT_LAST(batch->edges).is_by_position = kind == MT_AFTER_EACH;
    }
    struct mt_error unused;
    in->bad |= !mt_workload_add(batch, &draft, &unused);
    MT_RELEASE(command);
}

static void translate_submission(mt_buf *out, const struct mt_submission *old) {
    struct mt_reader in = mt_reader_of(old->tasks.at, old->tasks.count);
    mt_get_uint(&in); /* the version of the encoding */
    struct mt_workload *batch = mt_workload_create(mt_get_text(&in));
    while (in.left > 0 && !in.bad)
        add_submitted_def(batch, &in);
    struct mt_submission submission = {.token = old->token, .time_us = old->time_us};
    if (!in.bad)
        mt_workload_encode(&submission.tasks, batch);
    mt_put_submission(out, &submission);
    MT_RELEASE(submission.tasks);
    mt_workload_destroy(batch);
}

static void translate_record(mt_buf *out, enum mt_record_type type, struct mt_reader in,
                             struct mt_submission *submission) {
    size_t begun_at = out->count;
    if (type == MT_RECORD_RUN) {
        translate_run(out, &in);
    } else if (type == MT_RECORD_DEF) {
        translate_def(out, &in);
    } else if (type == MT_RECORD_RANGES || type == MT_RECORD_ITEMS || type == MT_RECORD_EDGES) {
        translate_list(out, type, &in);
    } else if (type == MT_RECORD_START || type == MT_RECORD_END || type == MT_RECORD_RETIRED) {
        translate_attempt(out, type, &in);
    } else if (type != MT_RECORD_SUBMISSION) {
        mt_record_begin(out, type);
        mt_buf_add(out, in.at, in.left);
        mt_record_end(out, begun_at);
    } else if (mt_submission_add_piece(submission, in)) {
        translate_submission(out, submission);
    }
    if (in.bad)
        out->count = begun_at;
}

bool mt_migrate(struct mt_reader journal, size_t header_size, mt_buf *out) {
    enum { LONGEST_OLD_BODY = 6 << 20 }; /* so that its translation still fits a record */
    enum mt_record_type type;
    struct mt_reader body;
    size_t copied = 0, offset = header_size, size = mt_record_find(journal, &offset, &type, &body);
    if (size == 0 || (int)type > LAST_OLD_TYPE)
        return false;
    struct mt_submission submission = {0};
    for (; size > 0; size = mt_record_find(journal, &offset, &type, &body)) {
        mt_buf_add(out, journal.at + copied, offset - copied);
        if (type >= 1 && (int)type <= LAST_OLD_TYPE && body.left <= LONGEST_OLD_BODY)
            translate_record(out, MT_RECORD_RUN + type - 1, body, &submission);
        copied = offset += size;
    }
    mt_buf_add(out, journal.at + copied, journal.left - copied);
    MT_RELEASE(submission.tasks);
    return true;
}

/* Identities. Format 1 hashed a command after its placeholders were rewritten, its JSON numbers
 * were reformatted, and with ~ left alone. The same word may also stand in quotes elsewhere in the
 * file, so each word that may have been spelt otherwise is tried both ways. */

enum { MOST_CHOICES = 10 }; /* further words repeat the choices for the first ones */

struct speller {
    const struct mt_workload *workload;
    uint32_t choices; /* a bit for each doubtful word: whether to take its other spelling */
    uint32_t doubtful;
    mt_buf other, words;
};

static const char *reformatted(const char *word, struct mt_digits *digits) {
    if (!*word || word[strspn(word, "0123456789+-.eE")] != '\0')
        return word;
    char *end;
    double number = strtod(word, &end);
    *digits = mt_json_digits(number);
    return *end == '\0' ? digits->text : word;
}

/* A decoded submission, which has no source, no longer knows how its words were typed. */
static bool may_be_bare(const struct mt_workload *workload, const char *word) {
    return !*workload->source || mt_map_get(&workload->bare_words, mt_hash_text(word)) != MT_NONE;
}

static void add_old_script(mt_buf *out, const char *script) {
    static const char *const changes[][2] = {
        {"(${" MT_UNPADDED_ITEM "})", "(${MTSCHED_ITEM%%*[!0-9-]*})"},
        {"${" MT_UNPADDED_ITEM "}", "${MTSCHED_ITEM}"},
        {"}\"$'", "}\"'"}};
    while (*script) {
        size_t i = 0;
        while (i < MT_COUNT_OF(changes) && !mt_text_starts_with(script, changes[i][0]))
            i++;
        if (i == MT_COUNT_OF(changes)) {
            MT_PUSH(*out, (uint8_t)*script++);
        } else {
            mt_buf_add_text(out, changes[i][1]);
            script += strlen(changes[i][0]);
        }
    }
}

enum word_kind { PLAIN, VARIABLE, SCRIPT };

static const char *spell(struct speller *speller, const char *word, enum word_kind kind) {
    const char *value = kind == VARIABLE ? strchr(word, '=') + 1 : word;
    const char *home = kind == PLAIN && *word == '/' ? mt_home_folder() : NULL;
    struct mt_digits digits;
    speller->other.count = 0;
    mt_buf_add(&speller->other, word, (size_t)(value - word));
    if (kind == SCRIPT)
        add_old_script(&speller->other, word);
    else if (!may_be_bare(speller->workload, value))
        return word;
    else if (home && mt_text_starts_with(word, home) && strchr("/", word[strlen(home)]))
        mt_buf_printf(&speller->other, "~%s", word + strlen(home));
    else
        mt_buf_add_text(&speller->other, reformatted(value, &digits));
    const char *other = mt_buf_text(&speller->other);
    if (strcmp(other, word) == 0)
        return word;
    return speller->choices >> speller->doubtful++ % MOST_CHOICES & 1 ? other : word;
}

static void put_old_words(mt_buf *out, struct speller *speller, struct mt_words words,
                          enum word_kind kind) {
    speller->words.count = 0;
    for (const char *word; (word = mt_words_next(&words));)
        mt_words_add(&speller->words, spell(speller, word, kind));
    mt_put_words(out, mt_words_of(&speller->words));
}

static void put_old_command(mt_buf *out, struct speller *speller,
                            const struct mt_command *command) {
    mt_put_uint(out, command->kind);
    mt_put_uint(out, command->launch);
    put_old_words(out, speller, command->args, command->kind == MT_COMMAND_SHELL ? SCRIPT : PLAIN);
    put_old_words(out, speller, command->env, VARIABLE);
    for (int path = 0; path < MT_PATH_COUNT; path++)
        mt_put_text(out, command->paths[path] ? spell(speller, command->paths[path], PLAIN) : NULL);
    if (command->columns.size == 0 && command->forwards[MT_FORWARD_PIPE].size == 0 &&
        command->forwards[MT_FORWARD_FILE].size == 0 && !command->is_pmc)
        return;
    mt_put_words(out, command->columns);
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        put_old_words(out, speller, command->forwards[kind], PLAIN);
    mt_put_uint(out, command->is_pmc);
}

/* Returns the content that the definition had with this command, if it is in `known`; else 0. */
static uint64_t find_old_content(const struct mt_workload *workload, const struct mt_def *def,
                                 const struct mt_command *command, const struct mt_map *known) {
    struct speller speller = {.workload = workload};
    mt_buf encoded = {0};
    uint64_t content = 0;
    do {
        encoded.count = speller.doubtful = 0;
        if (command->kind != MT_COMMAND_NONE)
            put_old_command(&encoded, &speller, command);
        content = mt_def_content_with(workload, def, mt_hash_bytes(encoded.at, encoded.count));
        content = mt_map_get(known, content) != MT_NONE ? content : 0;
    } while (content == 0 && ++speller.choices >> MT_MIN(speller.doubtful, MOST_CHOICES) == 0);
    MT_RELEASE(encoded);
    MT_RELEASE(speller.other);
    MT_RELEASE(speller.words);
    return content;
}

static uint64_t old_content_of(const struct mt_workload *workload, const struct mt_def *def,
                               const struct mt_map *known) {
    struct mt_reader fields = mt_reader_of(def->command, def->command_size);
    struct mt_command command = mt_command_decode(fields);
    for (struct mt_field field; mt_next_field(&fields, &field);)
        if (field.tag > MT_KEY_PMC && field.tag < MT_KEY_COUNT &&
            (mt_job_keys[field.tag].flags & MT_IS_WORK))
            return 0; /* format 1 had no such key */
    uint64_t content = find_old_content(workload, def, &command, known);
    if (content != 0 || !def->is_anonymous || command.kind != MT_COMMAND_SHELL)
        return content;
    /* A line of a list that seemed to need bash was stored as the arguments of bash. */
    mt_buf words = {0};
    mt_words_add(&words, "bash");
    mt_words_add(&words, "-c");
    mt_placeholders_escape(&words, command.args.at);
    MT_PUSH(words, 0);
    command.kind = MT_COMMAND_ARGV;
    command.args = mt_words_of(&words);
    content = find_old_content(workload, def, &command, known);
    MT_RELEASE(words);
    return content;
}

/* Hashes an item with its text, if the journal has that, so no guessed spelling can match it. */
static uint64_t item_mark(uint64_t def_key, uint64_t item_key, const char *text) {
    return mt_hash_pair(mt_hash_pair(def_key, item_key), text ? mt_hash_text(text) : 0);
}

static struct mt_map marks_of_items(const struct mt_history *history) {
    struct mt_map marks = {0};
    MT_EACH (def, history->defs)
        MT_EACH (item, def->items)
            mt_map_put(&marks, item_mark(def->record.key, item->key, item->text), 0);
    MT_EACH (retired, history->retired)
        mt_map_put(&marks, item_mark(retired->origin.key, retired->origin.item_key, NULL), 0);
    return marks;
}

/* An item's key is a hash of its text and of how often that text came before. */
static void inherit_item_keys(const struct mt_workload *workload, struct mt_identity *identity,
                              const struct mt_array *array, const struct mt_map *marks) {
    struct mt_map occurrences = {0};
    for (size_t i = 0; i < array->items.count; i++) {
        struct mt_digits digits;
        const char *item = array->items.at[i], *spellings[] = {item, reformatted(item, &digits)};
        uint64_t hash = mt_hash_text(item);
        for (size_t k = 0; k < (may_be_bare(workload, item) ? 2 : 1); k++) {
            uint64_t tried = mt_hash_text(spellings[k]);
            uint32_t before = mt_map_get(&occurrences, tried);
            uint64_t key = mt_hash_pair(tried, before == MT_NONE ? 0 : before + 1);
            if (mt_map_get(marks, item_mark(identity->key, key, NULL)) != MT_NONE ||
                mt_map_get(marks, item_mark(identity->key, key, item)) != MT_NONE) {
                hash = tried;
                break;
            }
        }
        identity->array->item_keys[i] = mt_hash_pair(hash, mt_map_tally(&occurrences, hash));
    }
    mt_map_release(&occurrences);
}

/* Returns whether any content was inherited. There is no more guessing for a definition that a
 * session has recorded with its command, so that a later edit such as 1.1 to 1.10 is seen. */
static bool inherit_contents(struct mt_identities *identities, const struct mt_history *history) {
    struct mt_map guessable = {0}, recorded = {0};
    bool may_inherit = history->retired.count > 0, has_inherited = false;
    MT_EACH (retired, history->retired)
        mt_map_put(&guessable, retired->origin.content, 0);
    MT_EACH (def, history->defs)
        may_inherit |= def->record.own_content != 0 || def->record.command.left == 0;
    for (uint32_t i = 0; may_inherit && i < history->defs.count; i++) {
        const struct mt_def_record *def = &history->defs.at[i].record;
        if (def->own_content == 0 && def->command.left == 0) {
            mt_map_put(&guessable, def->content, 0);
        } else {
            mt_map_put(&recorded, def->own_content != 0 ? def->own_content : def->content, i);
            mt_map_remove(&guessable, def->content);
        }
    }
    const struct mt_workload *workload = identities->workload;
    for (size_t id = 0; may_inherit && id < identities->defs.count; id++) {
        struct mt_identity *identity = &identities->defs.at[id];
        uint32_t past = mt_map_get(&recorded, identity->content);
        uint64_t content = past != MT_NONE
                               ? history->defs.at[past].record.content
                               : old_content_of(workload, &workload->defs.at[id], &guessable);
        if (content != 0 && content != identity->content) {
            identity->content = content;
            identity->has_inherited_content = has_inherited = true;
        }
    }
    mt_map_release(&guessable);
    mt_map_release(&recorded);
    return has_inherited;
}

void mt_inherit_identities(struct mt_identities *identities, const struct mt_history *history) {
    if (!inherit_contents(identities, history))
        return;
    mt_identities_renew_keys(identities);
    struct mt_map marks = marks_of_items(history);
    for (size_t id = 0; id < identities->defs.count; id++) {
        const struct mt_array *array = identities->workload->defs.at[id].array;
        if (identities->defs.at[id].has_inherited_content && array)
            inherit_item_keys(identities->workload, &identities->defs.at[id], array, &marks);
    }
    mt_map_release(&marks);
}

static uint64_t with_elements(uint64_t hash, const struct mt_def *def) {
    if (!def->array)
        return hash;
    MT_EACH (range, def->array->ranges)
        hash = mt_hash_pair(hash, mt_hash_bytes(range, sizeof *range));
    struct mt_digits digits;
    MT_EACH (item, def->array->items)
        hash = mt_hash_pair(hash, mt_hash_text(reformatted(*item, &digits)));
    return hash;
}

bool mt_were_submitted_before_migration(const struct mt_identities *identities,
                                        struct mt_reader tasks, bool is_retry) {
    const struct mt_workload *workload = identities->workload;
    struct mt_map contents = {0}, known = {0};
    for (size_t id = workload->parts.count > 0 ? workload->parts.at[0].first_def : SIZE_MAX;
         id < identities->defs.count && identities->defs.at[id].has_inherited_content; id++) {
        const struct mt_def *def = &workload->defs.at[id];
        if (def->is_withdrawn)
            continue;
        uint64_t hash = with_elements(identities->defs.at[id].content, def);
        mt_map_put(&contents, identities->defs.at[id].content, 0);
        mt_map_put(&known, mt_hash_pair(hash, mt_hash_text(def->id)), 0);
        if (mt_id_as_number(def->id) > 0) /* it may have come without an id */
            mt_map_put(&known, hash, 0);
    }
    struct mt_error unused;
    struct mt_workload *batch = mt_workload_create("");
    bool has_all = known.count > 0 && mt_workload_decode(batch, tasks, NULL, &unused);
    MT_EACH (def, batch->defs) {
        uint64_t hash = with_elements(old_content_of(batch, def, &contents), def);
        has_all &= is_retry || !def->is_anonymous;
        has_all &= mt_map_get(&known, def->is_anonymous
                                          ? hash
                                          : mt_hash_pair(hash, mt_hash_text(def->id))) != MT_NONE;
    }
    mt_workload_destroy(batch);
    mt_map_release(&contents);
    mt_map_release(&known);
    return has_all;
}

/* Results without stamps. One is up to date if none of its dependencies has become newer since it
 * last counted, and none was left out of the job file when it was made. */

/* When the results of one task, or of several together, were made and left out. */
struct dates {
    uint32_t made_in;     /* the latest generation */
    uint32_t left_out_in; /* the earliest session in which one that is now back was retired */
};

struct mt_unstamped {
    const struct mt_identities *identities;
    uint32_t last_session;
    MT_VEC(struct dates) dates;
    struct mt_map of_put_back, of_whole, of_awaited; /* places in `dates`, by task or definition */
};

struct mt_unstamped *mt_unstamped_create(const struct mt_identities *identities,
                                         const struct mt_history *history) {
    struct mt_unstamped *unstamped = mt_alloc(1, sizeof *unstamped);
    *unstamped =
        (struct mt_unstamped){.identities = identities, .last_session = history->last_session};
    return unstamped;
}

void mt_unstamped_destroy(struct mt_unstamped *unstamped) {
    MT_RELEASE(unstamped->dates);
    mt_map_release(&unstamped->of_put_back);
    mt_map_release(&unstamped->of_whole);
    mt_map_release(&unstamped->of_awaited);
    free(unstamped);
}

static struct dates merged(struct dates a, struct dates b) {
    return (struct dates){MT_MAX(a.made_in, b.made_in), MT_MIN(a.left_out_in, b.left_out_in)};
}

static struct dates remember(struct mt_unstamped *unstamped, struct mt_map *map, uint32_t id,
                             struct dates dates) {
    mt_map_put(map, id, (uint32_t)unstamped->dates.count);
    MT_PUSH(unstamped->dates, dates);
    return dates;
}

void mt_unstamped_note_removal(struct mt_unstamped *unstamped, uint32_t def) {
    remember(unstamped, &unstamped->of_whole, def,
             (struct dates){unstamped->last_session + 1, MT_NONE});
}

static struct dates dates_of_task(const struct mt_unstamped *unstamped, uint32_t def,
                                  uint32_t task) {
    uint32_t place = mt_map_get(&unstamped->of_put_back, task);
    if (place < unstamped->dates.count)
        return unstamped->dates.at[place];
    return (struct dates){mt_task_generation(unstamped->identities, def, task), MT_NONE};
}

static struct dates dates_of_whole(struct mt_unstamped *unstamped, uint32_t id) {
    const struct mt_def *def = &unstamped->identities->workload->defs.at[id];
    uint32_t place = mt_map_get(&unstamped->of_whole, id);
    if (place < unstamped->dates.count)
        return unstamped->dates.at[place];
    struct dates all = {def->task_count > 0 ? 0 : unstamped->identities->defs.at[id].generation,
                        MT_NONE};
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++)
        all = merged(all, dates_of_task(unstamped, id, task));
    return remember(unstamped, &unstamped->of_whole, id, all);
}

/* Merges the dates of all that a definition waits for, except through after_each. */
static struct dates dates_of_awaited(struct mt_unstamped *unstamped, uint32_t id) {
    const struct mt_workload *workload = unstamped->identities->workload;
    const struct mt_def *def = &workload->defs.at[id];
    uint32_t place = mt_map_get(&unstamped->of_awaited, id);
    if (place < unstamped->dates.count)
        return unstamped->dates.at[place];
    struct dates all = {0, MT_NONE};
    for (uint32_t index = def->first_edge; index < def->first_edge + def->edge_count; index++) {
        const struct mt_edge *edge = &workload->edges.at[index];
        if (edge->kind != MT_AFTER_EACH)
            all = merged(all, edge->from_task == MT_NONE
                                  ? dates_of_whole(unstamped, edge->from)
                                  : dates_of_task(unstamped, edge->from, edge->from_task));
    }
    return remember(unstamped, &unstamped->of_awaited, id, all);
}

bool mt_unstamped_is_up_to_date(struct mt_unstamped *unstamped, uint32_t id, uint32_t task,
                                struct mt_attempt_record *attempt,
                                const struct mt_retired *retired) {
    const struct mt_def *defs = unstamped->identities->workload->defs.at, *def = &defs[id];
    const struct mt_array_identity *array = unstamped->identities->defs.at[id].array;
    struct dates awaited = dates_of_awaited(unstamped, id);
    for (size_t i = 0; array && i < array->pairings.count; i++) {
        const struct mt_workload *workload = unstamped->identities->workload;
        const struct mt_edge *edge = &workload->edges.at[array->pairings.at[i].edge];
        const struct mt_def *other = &defs[edge->from];
        struct mt_partners partners = mt_edge_awaited(workload, edge, task);
        if (partners.count == 0)
            continue;
        uint32_t partner = mt_partner_at(partners, 0);
        /* Format 1 paired elements by the numbers in their ids. */
        if (partners.count > 1 || !other->array ||
            mt_array_number(def->array, task - def->first_task) !=
                mt_array_number(other->array, partner - other->first_task))
            return false;
        awaited = merged(awaited, dates_of_task(unstamped, edge->from, partner));
    }
    uint32_t retired_in = retired && retired->origin.retired_in > 0 ? retired->origin.retired_in
                                                                    : unstamped->last_session + 1;
    if (awaited.made_in >= retired_in || attempt->session >= awaited.left_out_in)
        return false;
    if (retired) {
        /* Later sessions cannot tell that the result was retired, so to them it must look new. */
        remember(unstamped, &unstamped->of_put_back, task,
                 (struct dates){attempt->generation, retired_in});
        attempt->generation = unstamped->last_session + 1;
    }
    return true;
}
