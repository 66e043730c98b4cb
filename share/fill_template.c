/* Makes the man page and the bash completion at build time. It copies a template, and puts what the
 * tables in src/cli/options.c say in place of each line that names one of the parts below. It needs
 * no MPI. Usage: fill_template TEMPLATE OUTPUT */
#include "cli/options.h"

#include <stdio.h>
#include <string.h>

static void print_roff(const char *text) {
    for (; *text; text++) {
        if (*text == '-' || *text == '\\')
            putchar('\\');
        putchar(*text);
    }
}

/* Begins an entry of a list, and the line that describes it. `\&` lets that start with a dot. */
static void print_man_entry(const char *name, const char *arguments) {
    printf(".TP\n\\fB");
    print_roff(name);
    printf("\\fR%s\\fI", *arguments ? " " : "");
    print_roff(arguments);
    printf("\\fR\n\\&");
}

static void print_man_commands(void) {
    for (const struct mt_subcommand *command = mt_subcommands; command->name; command++) {
        print_man_entry(command->name, command->operands);
        print_roff(command->summary);
        fputs(*command->details ? "\n" : "", stdout);
        print_roff(command->details);
        putchar('\n');
    }
}

static void print_man_option(const struct mt_option *option) {
    mt_buf text = {0};
    char *variable = mt_option_variable(option);
    mt_option_describe(option, &text);
    print_man_entry(option->name, option->value ? option->value : "");
    print_roff(mt_buf_text(&text));
    if (option->traits & MT_HAS_VARIABLE)
        printf("\nVariable: \\fB%s\\fR.", variable);
    putchar('\n');
    free(variable);
    MT_RELEASE(text);
}

static void print_man_heading(unsigned commands) {
    const char *separator = ".SS For ";
    for (const struct mt_subcommand *command = mt_subcommands; command->name; command++) {
        if (command->id & commands) {
            printf("%s%s", separator, command->name);
            separator = ", ";
        }
    }
    putchar('\n');
}

static const struct mt_option *first_shown_for_just(unsigned commands) {
    const struct mt_option *option = mt_options;
    while (option->name && !(option->help && option->commands == commands))
        option++;
    return option;
}

/* Options that the same commands take share a heading. */
static void print_man_options(void) {
    for (const struct mt_option *first = mt_options; first->name; first++) {
        if (first != first_shown_for_just(first->commands))
            continue;
        print_man_heading(first->commands);
        for (const struct mt_option *option = first; option->name; option++)
            if (option->help && option->commands == first->commands)
                print_man_option(option);
    }
}

static void print_bash_commands(void) {
    for (const struct mt_subcommand *command = mt_subcommands; command->name; command++)
        printf("    echo %s\n", command->name);
}

static void print_bash_operands(void) {
    for (const struct mt_subcommand *command = mt_subcommands; command->name; command++)
        printf("    %s) echo '%s' ;;\n", command->name, command->operands);
}

static void print_bash_options(void) {
    for (const struct mt_subcommand *command = mt_subcommands; command->name; command++) {
        printf("    %s) echo '", command->name);
        for (const struct mt_option *option = mt_options; option->name; option++)
            if (mt_option_is_shown_for(option, command->id))
                printf("\n        %s%s%s", option->name, option->value ? "=" : "",
                       option->value ? option->value : "");
        puts("' ;;");
    }
}

static void copy_or_fill(const char *line) {
    static const struct {
        const char *marker;
        void (*print)(void);
    } parts[] = {{"%man commands%", print_man_commands},
                 {"%man options%", print_man_options},
                 {"%bash commands%", print_bash_commands},
                 {"%bash operands%", print_bash_operands},
                 {"%bash options%", print_bash_options}};
    for (size_t i = 0; i < MT_COUNT_OF(parts); i++) {
        if (strstr(line, parts[i].marker)) {
            parts[i].print();
            return;
        }
    }
    fputs(line, stdout);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: fill_template TEMPLATE OUTPUT\n", stderr);
        return 2;
    }
    if (!freopen(argv[1], "r", stdin) || !freopen(argv[2], "w", stdout)) {
        perror("fill_template");
        return 1;
    }
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;)
        copy_or_fill(line);
    free(line);
    return ferror(stdin) || fflush(stdout) != 0 || ferror(stdout);
}
