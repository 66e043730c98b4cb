/* Parses and shows numbers, durations and sizes as people write them. A bare duration is in
 * seconds, and a bare size in MiB. */
#ifndef MT_BASE_UNITS_H
#define MT_BASE_UNITS_H

#include "base/error.h"

#define MT_MILLISECOND_US INT64_C(1000)
#define MT_SECOND_US INT64_C(1000000)
#define MT_MIB (INT64_C(1) << 20)

bool mt_parse_number(const char *text, double *value, struct mt_error *error);
bool mt_parse_integer(const char *text, int64_t least, int64_t most, int64_t *value,
                      struct mt_error *error);
bool mt_parse_duration(const char *text, int64_t *duration_us, struct mt_error *error);
bool mt_duration_of_seconds(double seconds, int64_t *duration_us, struct mt_error *error);
bool mt_parse_speed(const char *text, double *speed, struct mt_error *error);
bool mt_parse_size(const char *text, int64_t *bytes, struct mt_error *error);
/* Finds `text`, ignoring case, in a NULL-terminated list. */
bool mt_parse_keyword(const char *text, const char *const *words, int *index,
                      struct mt_error *error);

/* Returned by value, so that `mt_show_size(n).text` can stand in an argument list. */
struct mt_shown {
    char text[32];
};

struct mt_shown mt_show_duration(int64_t duration_us);
struct mt_shown mt_show_size(int64_t bytes);
const char *mt_plural(uint64_t count); /* "" or "s" */

#endif
