#include "base/text.h"
#include "site/queue_system.h"
#include "site/task_environment.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const struct mt_queue_system *system_of(enum mt_queue_kind kind) {
    return kind == MT_QUEUE_PBS ? &mt_pbs_queue : &mt_slurm_queue;
}

const char *mt_queue_submitter(enum mt_queue_kind kind) {
    return system_of(kind)->submitter;
}

/* Slurm ships a qsub of its own, so in one folder sbatch wins. */
enum mt_queue_kind mt_queue_detect(void) {
    char *folders = mt_strdup(getenv("PATH") ? getenv("PATH") : ""), *rest = folders;
    enum mt_queue_kind found = MT_QUEUE_UNKNOWN;
    for (const char *folder; !found && (folder = strsep(&rest, ":"));)
        for (enum mt_queue_kind kind = MT_QUEUE_SLURM; !found && kind < MT_QUEUE_KINDS; kind++) {
            char *path = mt_format("%s/%s", *folder ? folder : ".", mt_queue_submitter(kind));
            found = access(path, X_OK) == 0 ? kind : found;
            free(path);
        }
    free(folders);
    return found;
}

static bool starts_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && !mt_text_starts_with(text, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

bool mt_queue_is_of_this_job(const char *variable) {
    static const char *const of_jobs[] = {"SLURM_",
                                          "SLURMD_",
                                          "SRUN_",
                                          "PBS_",
                                          "NCPUS=",
                                          "TMPDIR=",
                                          "CUDA_VISIBLE_DEVICES=",
                                          "ROCR_VISIBLE_DEVICES=",
                                          "HIP_VISIBLE_DEVICES=",
                                          "GPU_DEVICE_ORDINAL=",
                                          "ZE_AFFINITY_MASK=",
                                          NULL};
    static const char *const of_sites[] = {
        "SLURM_CONF", "SLURM_JWT=",   "SLURM_CLUSTERS=", "SLURM_MPI_TYPE=", "SLURM_PMIX_FENCE=",
        "PBS_CONF_",  "PBS_DEFAULT=", "PBS_SERVER=",     "PBS_EXEC=",       NULL};
    return mt_is_only_for_task(variable) ||
           (starts_with_any(variable, of_jobs) && !starts_with_any(variable, of_sites));
}

static bool is_script(const char *path) {
    char start[2] = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool has_mark = fd >= 0 && read(fd, start, 2) == 2 && memcmp(start, "#!", 2) == 0;
    if (fd >= 0)
        close(fd);
    return has_mark;
}

/* Whether the word after this one can be its value. */
static bool may_await_value(const char *word) {
    return word[0] == '-' && (word[1] == '-' ? word[2] && !strchr(word, '=') : strlen(word) == 2);
}

bool mt_queue_check_arguments(const struct mt_queue_access *access, struct mt_error *error) {
    const struct mt_queue_system *system = system_of(access->kind);
    const mt_strings *words = access->arguments;
    for (size_t place = 0; place < words->count;) {
        const char *word = words->at[place];
        struct mt_argument argument = mt_argument_at(system->rules, words, place);
        bool is_value = place > 0 && may_await_value(words->at[place - 1]) && !is_script(word);
        if (argument.role == MT_ARGUMENT_REFUSED)
            return mt_fail(error,
                           "%s's %s does not go with mtsched batch, which submits plain jobs one "
                           "by one, each with a script of its own",
                           system->submitter, word);
        if (argument.role == MT_ARGUMENT_DESTINATION && strchr(argument.value, ','))
            return mt_fail(error, "%s: name only one place for the jobs", word);
        if (strcmp(word, "--") == 0 || strcmp(word, ":") == 0 || (*word != '-' && !is_value))
            return mt_fail(error,
                           "\"%s\" is no option of %s; after -- give only options, since mtsched "
                           "writes the jobs' script",
                           word, system->submitter);
        place += argument.words;
    }
    return true;
}

static mt_strings submission(const struct mt_queue_access *access, bool is_first) {
    const struct mt_queue_system *system = system_of(access->kind);
    mt_strings words = {0};
    MT_PUSH(words, mt_strdup(system->submitter));
    for (const char *const *preset = system->presets; *preset; preset++)
        MT_PUSH(words, mt_strdup(*preset));
    for (size_t place = 0; place < access->arguments->count;) {
        struct mt_argument argument = mt_argument_at(system->rules, access->arguments, place);
        for (size_t end = place + argument.words; place < end; place++)
            if (is_first || argument.role != MT_ARGUMENT_FIRST_ONLY)
                MT_PUSH(words, mt_strdup(access->arguments->at[place]));
    }
    return words;
}

bool mt_queue_try_arguments(const struct mt_queue_access *access, struct mt_error *error) {
    mt_strings words = submission(access, true);
    return system_of(access->kind)->try_out(access, &words, error);
}

enum mt_queue_answer mt_queue_submit(const struct mt_queue_access *access,
                                     const struct mt_queue_request *request, mt_buf *text) {
    mt_strings words = submission(access, request->is_first);
    system_of(access->kind)->add_conditions(&words, request);
    MT_PUSH(words, mt_strdup(request->script));
    mt_buf output = {0};
    struct mt_error error;
    mt_error_set(&error, "%s printed no job's id", mt_queue_submitter(access->kind));
    enum mt_capture_end end = mt_queue_run(access, &words, &output, &error);
    char *id = end == MT_CAPTURE_SUCCEEDED ? mt_queue_id_in(&output) : NULL;
    enum mt_queue_answer answer = id                         ? MT_QUEUE_ACCEPTED
                                  : end == MT_CAPTURE_FAILED ? MT_QUEUE_REFUSED
                                                             : MT_QUEUE_SILENT;
    mt_buf_add_text(text, id ? id : error.text);
    free(id);
    MT_RELEASE(output);
    return answer;
}

void mt_queue_parse(enum mt_queue_kind kind, char *text, mt_queue_entries *entries) {
    system_of(kind)->parse_list(text, entries);
}

bool mt_queue_list(const struct mt_queue_access *access, mt_queue_entries *entries,
                   struct mt_error *error) {
    mt_buf text = {0};
    bool has_answered = system_of(access->kind)->ask_for_list(access, &text, error);
    if (has_answered)
        mt_queue_parse(access->kind, mt_buf_text(&text), entries);
    MT_RELEASE(text);
    return has_answered;
}

void mt_queue_entries_release(mt_queue_entries *entries) {
    MT_EACH (entry, *entries) {
        free(entry->id);
        free(entry->description);
        free(entry->reason);
    }
    MT_RELEASE(*entries);
}

bool mt_queue_cancel(const struct mt_queue_access *access, const char *id, struct mt_error *error) {
    return system_of(access->kind)->cancel(access, id, error);
}
