/* Turns a command line into settings, by the table of options. Options may stand anywhere among
 * the operands. A typed option overrules its variable, which overrules the default. */
#ifndef MT_CLI_ARGUMENTS_H
#define MT_CLI_ARGUMENTS_H

#include "cli/options.h"

/* `argv` has the words after the command's name, and must outlive the settings. On failure their
 * `error` has the first cause, and the rest of them is still usable. Release them either way. */
bool mt_arguments_parse(struct mt_settings *settings, const struct mt_subcommand *command, int argc,
                        char **argv);
void mt_arguments_release(struct mt_settings *settings);
bool mt_option_was_given(const struct mt_settings *settings, const char *option);
bool mt_flag_is_on(const struct mt_settings *settings, const struct mt_option *flag);
/* Appends the options that `run` takes, also those that came from variables, as words for it. */
void mt_pass_on_options(const struct mt_settings *settings, mt_strings *options,
                        mt_strings *first_start_options);

#endif
