/* An item must arrive as exactly its own text, so the scripts run in real shells. */
#include "model/placeholders.h"
#include "os/files.h"
#include "support.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static void fill(mt_buf *out, const char *text, const char *item) {
    out->count = 0;
    mt_placeholders_fill(out, text, &(struct mt_placeholder_values){.of = {item, "t.1", "2"}});
}

static bool uses_item(const char *text) {
    struct mt_item_use use = {0};
    mt_placeholders_note(&use, text);
    return use.uses_item;
}

TEST(arguments_are_filled_once) {
    static const char *const table[][2] = {{"{item}-{id}-{attempt}", "{id}-t.1-2"},
                                           {"{{item}} {{item}", "{item} {{id}"},
                                           {"${item} {other} {} {", "${item} {other} {} {"},
                                           {"{\"a\":{item}}", "{\"a\":{id}}"}};
    mt_buf out = {0};
    EACH_ROW (row, table) {
        fill(&out, (*row)[0], "{id}");
        assert_string_equal(mt_buf_text(&out), (*row)[1]);
    }
    assert_true(uses_item("{id}{item}"));
    assert_false(uses_item("{id}{{item}}${item}"));
    MT_RELEASE(out);
}

static void run_shell(const char *shell, const char *script, const char *item, mt_buf *output) {
    char *whole = mt_format("exec >out 2>&1; show() { printf '<%%s>' \"$@\"; }\n%s", script);
    char *variables[] = {mt_format("MTSCHED_ITEM=%s", item), "MTSCHED_TASK_ID=t.1",
                         "MTSCHED_ATTEMPT=2", "PATH=/usr/bin:/bin", NULL};
    pid_t child;
    assert_int_equal(posix_spawn(&child, shell, NULL, NULL,
                                 (char *[]){(char *)shell, "-c", whole, NULL}, variables),
                     0);
    assert_int_equal(waitpid(child, NULL, 0), child);
    output->count = 0;
    assert_true(mt_read_file("out", MT_MIB, output));
    free(variables[0]);
    free(whole);
}

static void expect_script_prints(const char *shell, const char *script, const char *pattern) {
    static const char *const items[] = {"", "a  b * {id}", "-n 'x' \"y\" \\t\\",
                                        "$(echo ran) `echo ran` $PATH; echo ran\nEOF\n#)"};
    mt_buf rewritten = {0}, expected = {0}, output = {0};
    struct mt_error error;
    struct mt_item_use use = {0};
    expect(mt_placeholders_to_variables(&rewritten, script, &use, &error), "%s", error.text);
    assert_int_equal(use.uses_item, uses_item(pattern));
    EACH_ROW (item, items) {
        expect(!use.rules.count || !mt_value_breaks_rule(*item, use.rules.at[MT_PLACEHOLDER_ITEM]),
               "%s refuses %s", script, *item);
        run_shell(shell, mt_buf_text(&rewritten), *item, &output);
        fill(&expected, pattern, *item);
        expect(strcmp(mt_buf_text(&output), mt_buf_text(&expected)) == 0, "%s: %s printed %s",
               shell, mt_buf_text(&rewritten), mt_buf_text(&output));
    }
    MT_RELEASE(use.rules);
    MT_RELEASE(rewritten);
    MT_RELEASE(expected);
    MT_RELEASE(output);
}

TEST(items_arrive_as_one_word_wherever_they_stand) {
    static const char *const table[][2] = {
        {"show {item} x{item}y {id}{attempt}", "<{item}><x{item}y><t.12>"},
        {"show \"{item}\" \"it's {item}\" \"\\\"{item}\"", "<{item}><it's {item}><\"{item}>"},
        {"show '{item}' 'a \"{item}\" \\' {item}", "<{item}><a \"{item}\" \\><{item}>"},
        {"show \\'{item} \"\\{item}\" '\\{item}'", "<'{item}><\\{item}><\\{item}>"},
        {"show \"$(show {item} '{item}' \"{item}\") {item}\"", "<<{item}><{item}><{item}> {item}>"},
        {"show \"`show {item}` {item}\"", "<<{item}> {item}>"},
        {"show \"$( (show a); show {item})\"", "<<a><{item}>>"},
        {"show \"$(case a in a) show {item};; esac) {item}\"", "<<{item}> {item}>"},
        {"show \"$(case a in (b) ;; a) show case {item}; esac; show {item})\" {item}",
         "<<case><{item}><{item}>><{item}>"},
        {"show \"$(show case) '{item}'\"", "<<case> '{item}'>"},
        {"case a in a) show {item};; esac", "<{item}>"},
        {"show $(( ({attempt} + 1) << 1 )) {item}\nshow {item}", "<6><{item}><{item}>"},
        {"show ${unset:-{item}} \"${unset:-{item}}\"", "<{item}><{item}>"},
        {"x={item}; show \"${x}\" ${#} a#'{item}'", "<{item}><0><a#{item}>"},
        {"# it's {item}\nshow {item} # \"\nshow {item}", "<{item}><{item}>"},
        {"show `show a # it` {item}", "<<a>><{item}>"},
        {"show {{item}} '{{item}}' '${item}' {a}", "<{{item}}><{{item}}><${item}><{a}>"},
        {"cat <<EOF\n'{item}' \"{item}\" $(show {item})\nEOF\nshow {item}",
         "'{item}' \"{item}\" <{item}>\n<{item}>"},
        {"cat <<-A; cat <<'B'; show {item}\n\tit's {item}\n\tA\n\"$(\nB\nshow {item}",
         "it's {item}\n\"$(\n<{item}><{item}>"},
        {"cat <<'THE END'\nit's\nTHE END\nshow {item}", "it's\n<{item}>"},
    };
    EACH_ROW (row, table) {
        expect_script_prints("/bin/sh", (*row)[0], (*row)[1]);
        if (access("/bin/bash", X_OK) == 0) /* which is /bin/sh on many clusters */
            expect_script_prints("/bin/bash", (*row)[0], (*row)[1]);
    }
}

TEST(items_arrive_as_one_word_in_the_syntax_of_bash) {
    static const char *const table[][2] = {
        {"show $'a\\t{item}\\t' $'it\\'s' {item} $'\\{item}'",
         "<a\t{item}\t><it's><{item}><\\{item}>"},
        {"show $\"{item}\" {a,{item}}", "<{item}><a><{item}>"},
        {"(( x = 1 << 2 ))\nshow {item}", "<{item}>"},
        {"((show {item}); show a)", "<{item}><a>"},
        {"show \"$((show {item}) | cat)\"", "<<{item}>>"},
        {"show \"${u:-\"it's\"}\" {item} \"${u:-\"{item}\"}\"", "<it's><{item}><{item}>"},
        {"a=(x {item}); show \"${a[@]}\"", "<x><{item}>"},
        {"cat <(show {item}) - <<< {item}", "<{item}>{item}\n"},
        {"[[ x{item} == x{item} && y != {item} ]] && show {item}", "<{item}>"},
        {"declare x={item}; read -r y <<< {item}; show \"$x\" $((${#x} * 0))", "<{item}><0>"},
        {"f={item}; show \"${f:0}\" $(( $(show {item} | wc -c) * 0 ))", "<{item}><0>"},
        {"[ {item} -eq 1 ] 2>&- || printf -v x %s {item}; show \"$x\"", "<{item}>"}};
    if (access("/bin/bash", X_OK) != 0)
        skip();
    EACH_ROW (row, table)
        expect_script_prints("/bin/bash", (*row)[0], (*row)[1]);
}

/* Each script takes its first value, and must be kept from the second. */
TEST(values_that_bash_would_evaluate_break_a_rule) {
    static const char code[] = "a[$(show ran >&2)]";
    static const char *const table[][3] = {
        {"(( {item} > 1 ))", "-2", code},
        {"for ((i = 0; i < {item}; i++)); do :; done", "2", "n"},
        {"echo \"$[a[0] + {item}]\"", "2", code},
        {"[[ {item} -eq 1 ]]", "2", code},
        {"if [[ a && 1 -lt \"{item}\" ]]; then :; fi", "07", "08"},
        {"echo $(( {item} ))", "10", "010"},
        {"(( 16#{item} ))", "0f", code},
        {"v=abc; echo \"${v:{item}}\"", "1", code},
        {"v=abc; echo ${v: 0:{item}}", "1", code},
        {"a=(1); echo ${a[{item}]}", "0", code},
        {"a[ {item} ]=1", "0", code},
        {"a=([1]=x [{item}]=y)", "0", code},
        {"declare -A m; m[{item}]=1; (( m[{item}]++ )); echo ${m[{item}]}", "a b", code},
        {"let 'x = {item}'", "1", code},
        {"f() { local -i x={item}; }; f", "1", code},
        {"declare -i x; x={item}", "1", code},
        {"echo `[[ -v {item} ]]`", "PATH", code},
        {"test -v {item}", "PATH", code},
        {"printf -v {item} x", "b", code},
        {"read {item} <<< x", "b", code},
        {"a=(1); unset {item}", "b", code},
        {"declare {item}=1", "b", code},
        {"declare -n r={item}; echo $r", "b", code},
        {"x={item}; echo ${!x}", "b", code},
        {"x={item}; y=$x; echo $((y + 1))", "1", code},
        {"for x in {item}; do ((x)); done", "1", code},
        {"cat <<E\n$[{item}]\nE", "1", code},
        {"echo >& {item}", "a.log", "$(show ran >&2)"},
        {"v=abc; echo \"${v%{item}}\"", "b c", "*"}};
    EACH_ROW (row, table) {
        mt_buf script = {0}, output = {0};
        struct mt_error error;
        struct mt_item_use use = {0};
        expect(mt_placeholders_to_variables(&script, (*row)[0], &use, &error), "%s", error.text);
        unsigned rules = use.rules.at[MT_PLACEHOLDER_ITEM];
        expect(!mt_value_breaks_rule((*row)[1], rules) && mt_value_breaks_rule((*row)[2], rules),
               "%s has the rules %u", (*row)[0], rules);
        if (access("/bin/bash", X_OK) == 0) {
            run_shell("/bin/bash", mt_buf_text(&script), (*row)[1], &output);
            expect(!strstr(mt_buf_text(&output), "bash:"), "%s printed %s", mt_buf_text(&script),
                   mt_buf_text(&output));
        }
        MT_RELEASE(use.rules);
        MT_RELEASE(script);
        MT_RELEASE(output);
    }
}

/* Arithmetic evaluates a variable's text, commands in subscripts too. */
TEST(an_item_in_arithmetic_is_a_number_or_an_error) {
    static const char *const table[][2] = {
        {"20", "<21>"}, {"-3", "<-2>"}, {"PATH[$(show ran >&2)]", NULL}, {"1,x=5", NULL}};
    mt_buf script = {0}, output = {0};
    struct mt_error error;
    struct mt_item_use use = {0};
    assert_true(
        mt_placeholders_to_variables(&script, "show $(({item} + 1 + 0 * {item}0))", &use, &error));
    EACH_ROW (row, table) {
        for (int bash = 0; bash <= (access("/bin/bash", X_OK) == 0); bash++) {
            run_shell(bash ? "/bin/bash" : "/bin/sh", mt_buf_text(&script), (*row)[0], &output);
            if ((*row)[1])
                assert_string_equal(mt_buf_text(&output), (*row)[1]);
            else
                expect(!strstr(mt_buf_text(&output), "<ran>") && output.at[0] != '<', "printed %s",
                       mt_buf_text(&output));
        }
    }
    MT_RELEASE(use.rules);
    MT_RELEASE(script);
    MT_RELEASE(output);
}

TEST(a_quoted_here_document_cannot_be_filled) {
    mt_buf out = {0};
    struct mt_error error;
    struct mt_item_use use = {0};
    assert_false(mt_placeholders_to_variables(&out, "cat <<'E'\n{item}\nE", &use, &error));
    expect_part(error.text, "remove the quotes");
    MT_RELEASE(out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_are_filled_once),
        cmocka_unit_test(items_arrive_as_one_word_wherever_they_stand),
        cmocka_unit_test(items_arrive_as_one_word_in_the_syntax_of_bash),
        cmocka_unit_test(values_that_bash_would_evaluate_break_a_rule),
        cmocka_unit_test(an_item_in_arithmetic_is_a_number_or_an_error),
        cmocka_unit_test(a_quoted_here_document_cannot_be_filled),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
