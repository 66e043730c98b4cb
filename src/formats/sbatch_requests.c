#include "formats/sbatch_requests.h"

#include "base/text.h"
#include "model/keys.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

enum { LARGEST_INDEX = 4000000 /* Slurm's own limit */, MOST_DIGITS = 12 };
#define LARGEST_MEMORY_MB (INT64_C(1) << 30)

static bool take_number(const char **at, int64_t *number) {
    size_t digits = strspn(*at, "0123456789");
    *number = strtoll(*at, NULL, 10);
    *at += digits;
    return digits > 0 && digits <= MOST_DIGITS;
}

static bool take_sign(const char **at, char sign) {
    bool is_there = **at == sign;
    *at += is_there;
    return is_there;
}

/* Slurm takes the indices as a set, so they may come in any order, and more than once. */
static bool mark_indices(const char *at, uint8_t *marks, struct mt_sbatch_array *array,
                         struct mt_error *error) {
    bool valid = true, has_bracket = take_sign(&at, '[');
    int64_t marked = 0;
    do {
        int64_t first, step = 1;
        valid = take_number(&at, &first);
        int64_t last = first;
        if (valid && take_sign(&at, '-'))
            valid = take_number(&at, &last) && (!take_sign(&at, ':') || take_number(&at, &step));
        if (!(valid = valid && first <= last && step > 0))
            break;
        if (last > LARGEST_INDEX || (marked += (last - first) / step) > 2 * (int64_t)LARGEST_INDEX)
            return mt_fail(error, "is past Slurm's limit of %d", LARGEST_INDEX);
        for (int64_t index = first; index <= last; index += step) {
            array->count += !marks[index];
            marks[index] = 1;
            array->most = MT_MAX(array->most, index);
        }
        array->least = MT_MIN(array->least, first);
    } while (take_sign(&at, ',') && *at);
    has_bracket = has_bracket && !take_sign(&at, ']');
    valid = valid && (!take_sign(&at, '%') || take_number(&at, &array->max_parallel));
    array->max_parallel = MT_MIN(array->max_parallel, LARGEST_INDEX + 1);
    return (valid && (!has_bracket || take_sign(&at, ']')) && *at == '\0') ||
           mt_fail(error,
                   "expected numbers and rising ranges, such as 1-100, 0-20:5,99 or 1-50%%4");
}

static void write_ranges(const uint8_t *marks, int width, struct mt_sbatch_array *array) {
    array->step = 1;
    for (int64_t first = array->least, last; first <= array->most; first = last + 1) {
        while (!marks[first])
            first++;
        int64_t step = 1;
        while (first + step < array->most && !marks[first + step])
            step++;
        last = first;
        while (last + step <= array->most &&
               memchr(marks + last + 1, 1, (size_t)step) == marks + last + step)
            last += step;
        bool is_first = first == array->least;
        mt_buf_printf(&array->ranges, "%s%0*" PRId64, is_first ? "" : ",", is_first ? width : 0,
                      first);
        if (last > first)
            mt_buf_printf(&array->ranges, "-%" PRId64, last);
        if (last > first && step > 1)
            mt_buf_printf(&array->ranges, ":%" PRId64, step);
        if (is_first && last == array->most)
            array->step = step;
    }
}

bool mt_sbatch_read_array(const struct mt_sbatch_value *option, int width,
                          struct mt_sbatch_array *array, struct mt_error *error) {
    *array = (struct mt_sbatch_array){.least = LARGEST_INDEX};
    uint8_t *marks = mt_alloc(LARGEST_INDEX + 1, 1);
    bool valid = mark_indices(option->text, marks, array, error);
    if (valid)
        write_ranges(marks, width, array);
    free(marks);
    return valid || mt_sbatch_blame(option, error);
}

/* Each reader leaves `*value` alone if the option is not given. */
typedef bool value_reader(const char *text, int64_t *value, struct mt_error *error);

static bool read_count(const char *text, int64_t *count, struct mt_error *error) {
    const char *at = text;
    return (take_number(&at, count) && *at == '\0' && *count >= 1 && *count <= MT_MAX_WIDTH) ||
           mt_fail(error, "must be a whole number from 1 to %d, not \"%.60s\"", MT_MAX_WIDTH, text);
}

/* Of a range of nodes, the fewest will do. */
static bool read_nodes(const char *text, int64_t *count, struct mt_error *error) {
    char *fewest = mt_strndup(text, strcspn(text, "-"));
    bool valid = read_count(fewest, count, error);
    free(fewest);
    return valid;
}

static bool read_megabytes(const char *text, int64_t *size, struct mt_error *error) {
    static const char units[] = "KMGT";
    const char *at = text;
    bool valid = take_number(&at, size);
    const char *unit = *at ? strchr(units, toupper((unsigned char)*at)) : units + 1;
    if (!valid || !unit || (*at && at[1] && strcasecmp(at + 1, "B") != 0))
        return mt_fail(error, "must be a whole number with K, M, G or T, not \"%.60s\"", text);
    *size = unit == units ? (*size + 1023) / 1024 : *size << (10 * (unit - units - 1));
    return *size <= LARGEST_MEMORY_MB || mt_fail(error, "is more than 1024T");
}

static bool read_minutes(const char *text, int64_t *minutes, struct mt_error *error) {
    if (strcasecmp(text, "UNLIMITED") == 0 || strcasecmp(text, "INFINITE") == 0 ||
        strcmp(text, "-1") == 0)
        return true;
    const char *at = text;
    int64_t days = 0, parts[3] = {0}, count = 0;
    bool has_days = strchr(text, '-') != NULL;
    bool valid = !has_days || (take_number(&at, &days) && take_sign(&at, '-'));
    do
        valid = valid && take_number(&at, &parts[count++]);
    while (valid && count < 3 && take_sign(&at, ':'));
    if (!valid || *at)
        return mt_fail(error, "must be M, M:S, H:M:S, D-H, D-H:M or D-H:M:S, not \"%.60s\"", text);
    int64_t seconds = has_days || count == 3 ? parts[0] * 3600 + parts[1] * 60 + parts[2]
                                             : parts[0] * 60 + parts[1];
    *minutes = (days * 86400 + seconds + 59) / 60;
    return *minutes <= INT64_C(10) * 366 * 1440 || mt_fail(error, "is more than ten years");
}

/* "[TYPE:]COUNT,...". The type concerns only the choice of nodes. */
static bool read_gpu_list(const char *text, bool is_gres, int64_t *gpus, struct mt_error *error) {
    char *copy = mt_strdup(text), *rest = copy;
    bool valid = true;
    for (const char *entry; valid && (entry = strsep(&rest, ","));) {
        if (is_gres && (mt_text_starts_with(entry, "gres:") || mt_text_starts_with(entry, "gres/")))
            entry += strlen("gres:");
        const char *last = strrchr(entry, ':') ? strrchr(entry, ':') + 1 : entry;
        int64_t count;
        if (is_gres && strcasecmp(entry, "none") == 0)
            continue;
        if (is_gres && strcmp(entry, "gpu") != 0 && !mt_text_starts_with(entry, "gpu:"))
            valid = mt_fail(error,
                            "\"%.60s\" cannot be honoured; give it to the job that starts mtsched, "
                            "and share it with --resource and --set resources.NAME=N",
                            entry);
        else if (take_number(&last, &count) && *last == '\0')
            *gpus += count;
        else if (is_gres)
            *gpus += 1;
        else
            valid = mt_fail(error, "must be a count or TYPE:COUNT, not \"%.60s\"", entry);
        valid = valid && (*gpus <= MT_MOST_GPUS || mt_fail(error, "is more than %d", MT_MOST_GPUS));
    }
    free(copy);
    return valid;
}

static bool read_gpus(const char *text, int64_t *gpus, struct mt_error *error) {
    return read_gpu_list(text, false, gpus, error);
}

static bool read_gres(const char *text, int64_t *gpus, struct mt_error *error) {
    return read_gpu_list(text, true, gpus, error);
}

static bool read_values(const struct mt_sbatch_script *script, int64_t *values,
                        struct mt_error *error) {
    static value_reader *const readers[MT_SBATCH_KEPT_COUNT] = {
        [MT_SBATCH_CPUS_PER_GPU] = read_count,
        [MT_SBATCH_CPUS_PER_TASK] = read_count,
        [MT_SBATCH_GPUS] = read_gpus,
        [MT_SBATCH_GPUS_PER_NODE] = read_gpus,
        [MT_SBATCH_GPUS_PER_TASK] = read_gpus,
        [MT_SBATCH_GRES] = read_gres,
        [MT_SBATCH_MEM] = read_megabytes,
        [MT_SBATCH_MEM_PER_CPU] = read_megabytes,
        [MT_SBATCH_MEM_PER_GPU] = read_megabytes,
        [MT_SBATCH_MINCPUS] = read_count,
        [MT_SBATCH_NODES] = read_nodes,
        [MT_SBATCH_NTASKS] = read_count,
        [MT_SBATCH_NTASKS_PER_GPU] = read_count,
        [MT_SBATCH_NTASKS_PER_NODE] = read_count,
        [MT_SBATCH_TIME] = read_minutes};
    int kinds_of_memory = 0;
    for (int i = 0; i < MT_SBATCH_KEPT_COUNT; i++) {
        const struct mt_sbatch_value *option = &script->options[i];
        if (!option->text || !readers[i])
            continue;
        bool valid = readers[i](option->text, &values[i], error);
        if (valid && readers[i] == read_megabytes && kinds_of_memory++ > 0)
            valid =
                mt_fail(error, "only one of --mem, --mem-per-cpu and --mem-per-gpu may be given");
        if (!valid)
            return mt_sbatch_blame(option, error);
    }
    return true;
}

static int64_t divide_up(int64_t amount, int64_t parts) {
    return (amount + parts - 1) / parts;
}

bool mt_sbatch_read_request(const struct mt_sbatch_script *script,
                            struct mt_sbatch_request *request, struct mt_error *error) {
    int64_t of[MT_SBATCH_KEPT_COUNT] = {0};
    if (!read_values(script, of, error))
        return false;
    int64_t tasks = of[MT_SBATCH_NTASKS], per_node = of[MT_SBATCH_NTASKS_PER_NODE];
    int64_t nodes = of[MT_SBATCH_NODES] ? of[MT_SBATCH_NODES]
                    : tasks && per_node ? divide_up(tasks, per_node)
                                        : 1;
    nodes = tasks ? MT_MIN(nodes, tasks) : nodes;
    int64_t gpus =
        MT_MAX(of[MT_SBATCH_GPUS], nodes * MT_MAX(of[MT_SBATCH_GRES], of[MT_SBATCH_GPUS_PER_NODE]));
    if (!tasks && gpus && of[MT_SBATCH_NTASKS_PER_GPU])
        tasks = gpus * of[MT_SBATCH_NTASKS_PER_GPU];
    else if (!tasks && of[MT_SBATCH_GPUS] && of[MT_SBATCH_GPUS_PER_TASK])
        tasks = divide_up(gpus, of[MT_SBATCH_GPUS_PER_TASK]);
    else if (!tasks)
        tasks = nodes * MT_MAX(per_node, 1);
    if (tasks > MT_MAX_WIDTH)
        return mt_fail(error, "1: each element asks for more than %d processes", MT_MAX_WIDTH);
    gpus = MT_MAX(gpus, tasks * of[MT_SBATCH_GPUS_PER_TASK]);
    if (!gpus && of[MT_SBATCH_NTASKS_PER_GPU])
        gpus = divide_up(tasks, of[MT_SBATCH_NTASKS_PER_GPU]);
    int64_t cpus = MT_MAX(gpus * of[MT_SBATCH_CPUS_PER_GPU], nodes * of[MT_SBATCH_MINCPUS]);
    int64_t per_task = MT_MAX(MT_MAX(of[MT_SBATCH_CPUS_PER_TASK], 1), divide_up(cpus, tasks));
    if (per_task > MT_MAX_WIDTH / tasks)
        return mt_fail(error, "1: each element asks for more than %d CPUs", MT_MAX_WIDTH);
    *request = (struct mt_sbatch_request){
        .nodes = nodes,
        .tasks = tasks,
        .cpus_per_task = per_task,
        .gpus = gpus,
        .memory_mb = nodes * of[MT_SBATCH_MEM] + tasks * per_task * of[MT_SBATCH_MEM_PER_CPU] +
                     gpus * of[MT_SBATCH_MEM_PER_GPU],
        .memory_per_node_mb = of[MT_SBATCH_MEM],
        .memory_per_cpu_mb = of[MT_SBATCH_MEM_PER_CPU],
        .minutes = of[MT_SBATCH_TIME]};
    return true;
}
