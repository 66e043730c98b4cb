/* Gives the HTML page each task's item and command in little room. Both are patterns, in which the
 * task's number and values have been replaced by marks, so the elements of an array share them. */
#ifndef MT_REPORT_HTML_LABELS_H
#define MT_REPORT_HTML_LABELS_H

#include "journal/history.h"

/* A mark is the byte 1 and a letter: A for the number, and from B on for the values. */
enum { MT_LABEL_MOST_VALUES = 25 };

struct mt_labels {
    /* For each task whose label differs from that of the task before it: the count of the numbers
     * that follow, the task's row, its item's pattern, its command's pattern, and its values. The
     * patterns and values are ids of texts, or -1. */
    MT_VEC(int64_t) rows;
    uint32_t left_out; /* tasks for which no room was left */
};

/* Adds to `texts` only what is printable, and marks. */
struct mt_labels mt_html_labels(const struct mt_history *history, const mt_ids *tasks,
                                struct mt_names *texts);

#endif
