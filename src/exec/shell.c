#include "exec/shell.h"

#include "base/text.h"

#include <string.h>
#include <unistd.h>

static char *find_bash(const char *search_path) {
    char *folders = mt_format("%s:/usr/bin:/bin", search_path), *rest = folders, *bash = NULL;
    for (const char *folder; !bash && (folder = strsep(&rest, ":"));) {
        bash = mt_format("%s/bash", folder);
        if (*folder != '/' || access(bash, X_OK) != 0) {
            free(bash);
            bash = NULL;
        }
    }
    free(folders);
    return bash;
}

static bool is_preamble(const char *variable) {
    return mt_text_starts_with(variable, "BASH_ENV=") ||
           mt_text_starts_with(variable, "SHELLOPTS=");
}

struct mt_shell mt_shell_find(const mt_vector *env) {
    struct mt_shell shell = {0};
    const char *search_path = "";
    MT_EACH (variable, *env) {
        shell.has_preamble |= is_preamble(*variable);
        if (mt_text_starts_with(*variable, "PATH="))
            search_path = *variable + strlen("PATH=");
    }
    shell.bash = find_bash(search_path);
    return shell;
}

/* A path and plain words mean the same without a shell, and start twice as fast. A name without a
 * slash could be a built-in or an exported function. */
static char **split_plain(struct mt_shell *shell, const struct mt_command *command,
                          const char *script) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,:@= ";
    size_t first_length = strcspn(script, " =");
    if (shell->has_preamble || script[strspn(script, plain)] != '\0' ||
        script[first_length] == '=' || !memchr(script, '/', first_length))
        return NULL;
    struct mt_words env = command->env;
    for (const char *variable; (variable = mt_words_next(&env));)
        if (is_preamble(variable))
            return NULL;
    shell->plain_words.count = shell->plain_argv.count = 0;
    mt_buf_add_text(&shell->plain_words, script);
    char *rest = mt_buf_text(&shell->plain_words);
    do
        MT_PUSH(shell->plain_argv, strtok_r(rest, " ", &rest));
    while (MT_LAST(shell->plain_argv));
    return shell->plain_argv.at;
}

struct mt_shell_call mt_shell_call(struct mt_shell *shell, const struct mt_command *command,
                                   char *script) {
    /* Without --norc, bash reads ~/.bashrc whenever it believes that ssh started it. */
    static const char bash[] = "bash\0--norc\0-c\0--", sh[] = "/bin/sh\0-c\0--";
    bool is_chosen = command->shell.size > 0;
    shell->argv.count = 0;
    mt_vector_add_words(&shell->argv, is_chosen     ? command->shell
                                      : shell->bash ? (struct mt_words){bash, sizeof bash}
                                                    : (struct mt_words){sh, sizeof sh});
    /* The shell leads its process group. If setsid took its place, setsid would have to fork, and
     * would exit before its program has run. */
    if (!is_chosen && strstr(script, "setsid")) {
        shell->longer_script.count = 0;
        mt_buf_printf(&shell->longer_script, "%s\n\nexit", script);
        script = mt_buf_text(&shell->longer_script);
    }
    MT_PUSH(shell->argv, script);
    MT_PUSH(shell->argv, NULL);
    return (struct mt_shell_call){is_chosen ? NULL : split_plain(shell, command, script),
                                  !is_chosen && shell->bash ? shell->bash : shell->argv.at[0],
                                  shell->argv.at};
}
