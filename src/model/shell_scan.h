/* Works out how each placeholder of a script is quoted, and whether bash evaluates what stands
 * there. It follows the syntax only as far as those two questions need. */
#ifndef MT_MODEL_SHELL_SCAN_H
#define MT_MODEL_SHELL_SCAN_H

#include "model/placeholders.h"

#define MT_WORD_ENDS " \t\n;&|<>()`"

enum mt_quoting {
    MT_UNQUOTED,
    MT_IN_SINGLE_QUOTES,
    MT_IN_ANSI_QUOTES,   /* $'...' */
    MT_IN_DOUBLE_QUOTES, /* or in a here-document */
    MT_IN_ARITHMETIC,    /* $(( )) */
    MT_IN_QUOTED_DOCUMENT,
};

/* A placeholder outside comments, escaped or not. */
struct mt_shell_position {
    const char *at;
    struct mt_placeholder_match match;
    enum mt_quoting quoting;
    bool follows_backslash; /* a backslash that is plain text only because a brace comes next */
    size_t outline_offset;
};

/* The outline is the script without its comments and quotes, with a dot for each character that
 * quoting made plain, and with these marks. */
enum mt_outline_mark {
    MT_MARK_SITE = 1,
    MT_MARK_COMMANDS, /* $( or a backtick */
    MT_MARK_ARITHMETIC,
    MT_MARK_END,           /* ends a command substitution or arithmetic */
    MT_MARK_QUOTED_DOLLAR, /* of a ${ in double quotes */
};

struct mt_shell_scan {
    MT_VEC(struct mt_shell_position) sites;
    mt_buf outline;
};

struct mt_shell_scan mt_shell_scan(const char *script, bool has_columns);
/* For a script that has yet to be escaped: of {{id}}, the outer braces are the shell's. */
struct mt_shell_scan mt_shell_scan_plain(const char *script);
void mt_shell_scan_release(struct mt_shell_scan *scan);

/* For each byte of an outline, the bits of enum mt_value_rule that a value there must keep. For
 * free(). NULL if the script is nested too deeply to tell. */
uint8_t *mt_outline_rules(const char *outline);

#endif
