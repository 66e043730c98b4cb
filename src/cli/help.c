/* Prints the help from the tables: an overview of the commands, or one command with its options. */
#include "base/text.h"
#include "cli/commands.h"

#include <string.h>

enum { PAGE_COLUMNS = 80, OPTION_COLUMNS = 27 };

/* Prints and empties `text`, broken at spaces. The cursor is at column `indent` already. */
static void print_wrapped(mt_buf *text, int indent) {
    int room = PAGE_COLUMNS - indent;
    const char *rest = mt_buf_text(text);
    for (const char *end; (int)strlen(rest) > room && (end = memrchr(rest, ' ', (size_t)room + 1));
         rest = end + 1)
        printf("%.*s\n%*s", (int)(end - rest), rest, indent, "");
    puts(rest);
    MT_RELEASE(*text);
}

static void print_option(const struct mt_option *option) {
    int column = printf("  %s%s%s", option->name, option->value ? " " : "",
                        option->value ? option->value : "");
    if (column + 2 > OPTION_COLUMNS) {
        putchar('\n');
        column = 0;
    }
    printf("%*s", OPTION_COLUMNS - column, "");
    mt_buf text = {0};
    mt_option_describe(option, &text);
    print_wrapped(&text, OPTION_COLUMNS);
}

void mt_print_help(const struct mt_subcommand *command) {
    mt_buf text = {0}, variables = {0};
    mt_buf_printf(&text, "%s%s%s", command->summary, *command->details ? " " : "",
                  command->details);
    print_wrapped(&text, 0);
    printf("\nUsage: mtsched %s%s%s [options]\n\nOptions:\n", command->name,
           *command->operands ? " " : "", command->operands);
    for (const struct mt_option *option = mt_options; option->name; option++) {
        if (!mt_option_is_shown_for(option, command->id))
            continue;
        print_option(option);
        char *variable = mt_option_variable(option);
        if (option->traits & MT_HAS_VARIABLE)
            mt_buf_printf(&variables, " %s", variable);
        free(variable);
    }
    print_option(&(struct mt_option){.name = "--help", .help = "Print this text."});
    if (variables.count > 0) {
        mt_buf_printf(&text, "\nVariables that stand in for options:%s", mt_buf_text(&variables));
        print_wrapped(&text, 0);
    }
    MT_RELEASE(variables);
}

void mt_print_overview(void) {
    puts("mtsched runs many tasks inside one MPI job:  mpirun -n 64 mtsched jobs.json\n\n"
         "Commands:");
    for (const struct mt_subcommand *command = mt_subcommands; command->name; command++)
        printf("  %-8s %-14s %s\n", command->name, command->operands, command->summary);
    puts("\nFILE is a job file or a list of commands. RUN is a run directory.\n"
         "mtsched COMMAND --help gives a command's options; mtsched --version the version.\n\n"
         "Exit status: 0 every task succeeded; 1 some did not; 2 bad usage or input;\n"
         "75 tasks are still waiting, and the same command continues the run.");
}
