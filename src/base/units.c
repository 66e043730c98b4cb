#include "base/units.h"

#include "base/buf.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define LONGEST_DURATION_S (100 * 365 * 86400.0)
#define LARGEST_SIZE_BYTES 0x1p52

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t");
}

/* Decimal only: strtod alone would also take "nan", "inf" and hexadecimal. */
static bool take_number(const char **text, double *value) {
    const char *start = skip_spaces(*text);
    char *end;
    *value = strtod(start, &end);
    size_t length = (size_t)(end - start);
    *text = skip_spaces(end);
    return length > 0 && strspn(start, DIGITS "+-.eE") >= length && isfinite(*value);
}

static size_t count_letters(const char *text) {
    size_t length = 0;
    while (isalpha((unsigned char)text[length]))
        length++;
    return length;
}

bool mt_parse_number(const char *text, double *value, struct mt_error *error) {
    const char *rest = text;
    if (take_number(&rest, value) && *rest == '\0')
        return true;
    return mt_fail(error, "\"%.60s\" is not a number", text);
}

bool mt_parse_integer(const char *text, int64_t least, int64_t most, int64_t *value,
                      struct mt_error *error) {
    double number;
    if (!mt_parse_number(text, &number, error) || number != floor(number) ||
        number < (double)least || number > (double)most)
        return mt_fail(error,
                       "must be a whole number from %" PRId64 " to %" PRId64 ", not \"%.60s\"",
                       least, most, text);
    *value = (int64_t)number;
    return true;
}

static double unit_seconds(const char *unit, size_t length) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"us", 1e-6},    {"ms", 1e-3},    {"s", 1},       {"sec", 1},
                 {"second", 1},   {"seconds", 1},  {"m", 60},      {"min", 60},
                 {"minute", 60},  {"minutes", 60}, {"h", 3600},    {"hour", 3600},
                 {"hours", 3600}, {"d", 86400},    {"day", 86400}, {"days", 86400}};
    for (size_t i = 0; i < MT_COUNT_OF(units); i++)
        if (strlen(units[i].name) == length && strncasecmp(units[i].name, unit, length) == 0)
            return units[i].seconds;
    return 0;
}

/* "90", "250ms", "1h30m" */
static bool read_with_units(const char *text, double *seconds) {
    *seconds = 0;
    for (bool first = true; first || *text; first = false) {
        double amount;
        if (!take_number(&text, &amount) || (amount < 0 && !first))
            return false;
        size_t length = count_letters(text);
        double unit = first && *text == '\0' ? 1 : unit_seconds(text, length);
        if (unit == 0)
            return false;
        *seconds += amount * unit;
        text = skip_spaces(text + length);
    }
    return true;
}

static bool take_clock_field(const char **text, char separator, double *value) {
    size_t length = strspn(*text, separator ? DIGITS : DIGITS ".");
    const char *rest = *text;
    if (length == 0 || !take_number(&rest, value) || rest != skip_spaces(*text + length) ||
        *rest != separator)
        return false;
    *text = rest + (separator != '\0');
    return true;
}

/* "01:30:00", "2-00:00:00" */
static bool read_clock(const char *text, double *seconds) {
    double days = 0, hours, minutes;
    text = skip_spaces(text);
    if (strchr(text, '-') && !take_clock_field(&text, '-', &days))
        return false;
    if (!take_clock_field(&text, ':', &hours) || !take_clock_field(&text, ':', &minutes) ||
        !take_clock_field(&text, '\0', seconds) || minutes >= 60 || *seconds >= 60)
        return false;
    *seconds += ((days * 24 + hours) * 60 + minutes) * 60;
    return true;
}

bool mt_parse_duration(const char *text, int64_t *duration_us, struct mt_error *error) {
    const char *colon = strchr(text, ':');
    double seconds;
    if (colon && !strchr(colon + 1, ':'))
        return mt_fail(
            error,
            "\"%.60s\" is ambiguous: write hours:minutes:seconds, or units as in 1h30m or 1m30s",
            text);
    if (!(colon ? read_clock(text, &seconds) : read_with_units(text, &seconds)))
        return mt_fail(error, "\"%.60s\" is not a duration such as 90, 250ms, 1h30m or 01:30:00",
                       text);
    if (*skip_spaces(text) == '-' || seconds > LONGEST_DURATION_S)
        return mt_fail(error, "a duration must be from 0 to 100 years, not \"%.60s\"", text);
    *duration_us = llround(seconds * (double)MT_SECOND_US);
    return true;
}

bool mt_duration_of_seconds(double seconds, int64_t *duration_us, struct mt_error *error) {
    if (!(seconds >= 0 && seconds <= LONGEST_DURATION_S))
        return mt_fail(error, "a time must be from 0 to 100 years, not %g seconds", seconds);
    *duration_us = llround(seconds * (double)MT_SECOND_US);
    return true;
}

bool mt_parse_speed(const char *text, double *speed, struct mt_error *error) {
    return mt_parse_number(text, speed, error) &&
           ((*speed >= 0.01 && *speed <= 1e6) ||
            mt_fail(error, "must be from 0.01 to 1000000, not %.60s", text));
}

static double unit_bytes(const char *unit, size_t length) {
    static const char prefixes[] = "BKMGTP";
    if (length == 0)
        return (double)MT_MIB;
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit));
    bool suffixed = (length == 2 && strncasecmp(unit + 1, "B", 1) == 0) ||
                    (length == 3 && strncasecmp(unit + 1, "iB", 2) == 0);
    if (!prefix || (length > 1 && (!suffixed || prefix == prefixes)))
        return 0;
    return ldexp(1, 10 * (int)(prefix - prefixes));
}

bool mt_parse_size(const char *text, int64_t *bytes, struct mt_error *error) {
    const char *rest = text;
    double amount;
    bool has_number = take_number(&rest, &amount);
    size_t length = count_letters(rest);
    double unit = unit_bytes(rest, length);
    if (!has_number || unit == 0 || *skip_spaces(rest + length))
        return mt_fail(error, "\"%.60s\" is not a size such as 512M or 4G", text);
    if (amount < 0 || amount * unit > LARGEST_SIZE_BYTES)
        return mt_fail(error, "a size must be from 0 to 4P, not \"%.60s\"", text);
    *bytes = llround(amount * unit);
    return true;
}

bool mt_parse_keyword(const char *text, const char *const *words, int *index,
                      struct mt_error *error) {
    for (*index = 0; words[*index]; ++*index)
        if (strcasecmp(text, words[*index]) == 0)
            return true;
    mt_buf list = {0};
    for (size_t i = 0; words[i]; i++)
        mt_buf_printf(&list, "%s%s", i == 0 ? "" : words[i + 1] ? ", " : " or ", words[i]);
    mt_error_set(error, "must be %s, not \"%.60s\"", mt_buf_text(&list), text);
    MT_RELEASE(list);
    return false;
}

struct mt_shown mt_show_duration(int64_t duration_us) {
    struct mt_shown shown;
    long long seconds = (duration_us + MT_SECOND_US / 2) / MT_SECOND_US;
    if (duration_us > 0 && duration_us < 999 * MT_MILLISECOND_US)
        snprintf(shown.text, sizeof shown.text, "%.3gms", (double)duration_us / 1e3);
    else if (seconds < 100)
        snprintf(shown.text, sizeof shown.text, "%.3gs", (double)duration_us / 1e6);
    else if (seconds < 3600)
        snprintf(shown.text, sizeof shown.text, "%lldm%02llds", seconds / 60, seconds % 60);
    else if (seconds < 86400)
        snprintf(shown.text, sizeof shown.text, "%lldh%02lldm", seconds / 3600, seconds / 60 % 60);
    else
        snprintf(shown.text, sizeof shown.text, "%lldd%02lldh", seconds / 86400,
                 seconds / 3600 % 24);
    return shown;
}

struct mt_shown mt_show_size(int64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < MT_COUNT_OF(units); unit++)
        amount /= 1024;
    struct mt_shown shown;
    snprintf(shown.text, sizeof shown.text, "%.*g %s", amount >= 999 ? 4 : 3, amount, units[unit]);
    return shown;
}

const char *mt_plural(uint64_t count) {
    return count == 1 ? "" : "s";
}
