/* Units, text, strict JSON, containers, hashes and the binary encoding. */
#include "base/hash.h"
#include "base/json.h"
#include "base/siphash.h"
#include "base/text.h"
#include "support.h"

enum { REFUSED = -1 };

struct quantity {
    const char *text;
    int64_t value;
};

static void expect_parsed(const struct quantity *row,
                          bool (*parse)(const char *, int64_t *, struct mt_error *)) {
    struct mt_error error;
    int64_t value = 0;
    if (!parse(row->text, &value, &error)) {
        expect_part(error.text, row->text);
        value = REFUSED;
    }
    expect(value == row->value, "\"%s\" gave %lld", row->text, (long long)value);
}

TEST(durations) {
    static const struct quantity table[] = {{"90", 90000000},
                                            {"0.5", 500000},
                                            {"250ms", 250000},
                                            {"90s", 90000000},
                                            {"1h30m", 5400000000},
                                            {" 1 H 30 min ", 5400000000},
                                            {"01:30:00", 5400000000},
                                            {"2-00:00:00", 172800000000},
                                            {"0:00:01.5", 1500000},
                                            {"1e-06", 1},
                                            {"0", 0},
                                            {"1:30", REFUSED},
                                            {"", REFUSED},
                                            {"-1", REFUSED},
                                            {"1h-5m", REFUSED},
                                            {"1h30", REFUSED},
                                            {"nan", REFUSED},
                                            {"inf", REFUSED},
                                            {"0x10", REFUSED},
                                            {"1e300", REFUSED},
                                            {"00:60:00", REFUSED},
                                            {"1:2:3:4", REFUSED},
                                            {"-1:00:00", REFUSED},
                                            {"5 years", REFUSED}};
    EACH_ROW (row, table)
        expect_parsed(row, mt_parse_duration);
}

TEST(sizes) {
    static const struct quantity table[] = {{"512M", 512 * MT_MIB},
                                            {"4G", 4096 * MT_MIB},
                                            {"4GiB", 4096 * MT_MIB},
                                            {"1.5 gb", 1536 * MT_MIB},
                                            {"100", 100 * MT_MIB},
                                            {"7B", 7},
                                            {"2k", 2048},
                                            {"", REFUSED},
                                            {"G", REFUSED},
                                            {"-1G", REFUSED},
                                            {"4X", REFUSED},
                                            {"4BB", REFUSED},
                                            {"5P", REFUSED},
                                            {"4G4", REFUSED}};
    EACH_ROW (row, table)
        expect_parsed(row, mt_parse_size);
}

static bool parse_percent(const char *text, int64_t *value, struct mt_error *error) {
    return mt_parse_integer(text, 0, 100, value, error);
}

TEST(integers_and_keywords) {
    static const struct quantity table[] = {{"0", 0},        {"1e2", 100},     {"101", REFUSED},
                                            {"-2", REFUSED}, {"1.5", REFUSED}, {"3x", REFUSED}};
    EACH_ROW (row, table)
        expect_parsed(row, parse_percent);
    static const char *const words[] = {"auto", "on", "off", NULL};
    struct mt_error error;
    int index;
    assert_true(mt_parse_keyword("OFF", words, &index, &error));
    assert_int_equal(index, 2);
    assert_false(mt_parse_keyword("o", words, &index, &error));
    assert_string_equal(error.text, "must be auto, on or off, not \"o\"");
}

TEST(shown_quantities) {
    static const struct quantity times[] = {
        {"0s", 0},           {"1.5ms", 1500},       {"1s", 999900},
        {"1m40s", 99600000}, {"1h00m", 3599900000}, {"2d01h", 176400000000}};
    static const struct quantity amounts[] = {
        {"0 B", 0}, {"1023 B", 1023}, {"1.5 KiB", 1536}, {"4 GiB", 4096 * MT_MIB}};
    EACH_ROW (row, times)
        assert_string_equal(mt_show_duration(row->value).text, row->text);
    EACH_ROW (row, amounts)
        assert_string_equal(mt_show_size(row->value).text, row->text);
}

#define BYTES(text) text, sizeof(text) - 1

TEST(text_is_decoded_as_editors_save_it) {
    static const struct {
        const char *bytes;
        size_t size;
        const char *text;
    } table[] = {{BYTES(""), ""},
                 {BYTES("\xef\xbb\xbf[]"), "[]"},
                 {BYTES("\xff\xfe[\0\xe9\0"), "[\xc3\xa9"},
                 {BYTES("\0[\0]"), NULL},
                 {BYTES("\xfe\xff\xd8\x3d\xde\x00"), "\xf0\x9f\x98\x80"},
                 {BYTES("\xfe\xff\xd8\x3d"), NULL},
                 {BYTES("\xff\xfe["), NULL},
                 {BYTES("abc\0x"), NULL}};
    EACH_ROW (row, table) {
        mt_buf content = {0};
        struct mt_error error;
        mt_buf_add(&content, row->bytes, row->size);
        assert_int_equal(mt_text_decode(&content, &error), row->text != NULL);
        if (row->text)
            assert_string_equal(mt_buf_text(&content), row->text);
        MT_RELEASE(content);
    }
}

TEST(only_near_words_are_suggested) {
    static const char *const table[][3] = {{"comand", "command", "yes"},
                                           {"heartbeat", "heartbeat-timeout", "yes"},
                                           {"ID", "id", "yes"},
                                           {"dry-run", "rerun"},
                                           {"remarks", "retries"},
                                           {"queue", "cwd"},
                                           {"x", "n"}};
    EACH_ROW (row, table) {
        struct mt_suggestion near = {.typed = (*row)[0]};
        mt_suggestion_consider(&near, (*row)[1]);
        expect(!near.best == !(*row)[2], "%s", (*row)[0]);
    }
}

TEST(text_is_split_and_shown_safely) {
    char lines[] = "a\r\nb\r\rc\nd", *rest = lines;
    mt_buf out = {0};
    for (const char *line; (line = mt_text_next_line(&rest));)
        mt_buf_printf(&out, "<%s>", line);
    assert_string_equal(mt_buf_text(&out), "<a><b><><c><d>");
    static const char awkward[] = "\x1b[2J\"\\\xc3\xa9\xc2\x9b\xc0\xaf\xe2\x82";
    out.count = 0;
    mt_text_add_printable(&out, awkward);
    assert_string_equal(mt_buf_text(&out), "\\x1b[2J\"\\\xc3\xa9\\xc2\\x9b\\xc0\\xaf\\xe2\\x82");
    out.count = 0;
    mt_text_add_json(&out, awkward);
    assert_string_equal(mt_buf_text(&out),
                        "\"\\u001b[2J\\\"\\\\\xc3\xa9\\u009b\\ufffd\\ufffd\\ufffd\\ufffd\"");
    MT_RELEASE(out);
}

TEST(bad_json_is_refused_with_place_and_cause) {
    static const char *const table[][3] = {{" ", "1:2:", "empty"},
                                           {"[1,\n 2 3]", "2:4:", "expected ','"},
                                           {"[] x", "1:4:", "more text"},
                                           {"{\"a\":[1", "1:8:", "ends too early"},
                                           {"['a']", "1:2:", "double quotes"},
                                           {"{a:1}", "1:2:", "expected a key"},
                                           {"{\"\xc3\xa9\" 1}", "1:6:", "expected ':'"},
                                           {"[\"a\\u0000\"]", "1:4:", "\\u0000"},
                                           {"[\"\\ud83d\"]", "1:3:", "surrogate"},
                                           {"[\"\\u12\"]", "1:3:", "escape"},
                                           {"[\"C:\\x\"]", "1:5:", "escape"},
                                           {"[\"a\nb\"]", "1:4:", "line ends"},
                                           {"[\"\xff\"]", "1:3:", "UTF-8"},
                                           {"[007]", "1:2:", "start with 0"},
                                           {"[1.]", "1:4:", "digit"},
                                           {"[,]", "1:2:", "expected a value"},
                                           {"[NaN]", "1:2:", "expected a value"},
                                           {"[/* x", "1:2:", "never closed"}};
    EACH_ROW (row, table) {
        struct mt_error error;
        char *text = mt_strdup((*row)[0]);
        assert_null(mt_json_validate(text, &error));
        expect(mt_text_starts_with(error.text, (*row)[1]), "%s: %s", text, error.text);
        expect_part(error.text, (*row)[2]);
        free(text);
    }
}

TEST(json_nests_up_to_its_limit) {
    for (size_t depth = MT_JSON_MAX_DEPTH; depth <= MT_JSON_MAX_DEPTH + 1; depth++) {
        char text[2 * MT_JSON_MAX_DEPTH + 3] = {0};
        struct mt_error error;
        memset(text, '[', depth);
        memset(text + depth, ']', depth);
        assert_int_equal(mt_json_validate(text, &error) != NULL, depth == MT_JSON_MAX_DEPTH);
    }
}

TEST(json_is_walked_past_comments_and_trailing_commas) {
    char text[] = "// x\n[\"]\\\"//\", /* ] */ {\"a\":[1,],\"a\":2,}, -1.5e1,null,]";
    struct mt_error error;
    const char *top = mt_json_validate(text, &error);
    expect(top, "%s", error.text);
    mt_buf seen = {0};
    for (struct mt_json_walk walk = mt_json_enter(top); mt_json_step(&walk);) {
        cJSON *value = mt_json_parse(walk.value);
        char *printed = cJSON_PrintUnformatted(value);
        mt_buf_printf(&seen, "%s ", printed);
        if (cJSON_IsObject(value))
            assert_string_equal(mt_json_repeated_key(value), "a");
        cJSON_free(printed);
        cJSON_Delete(value);
    }
    assert_string_equal(mt_buf_text(&seen), "\"]\\\"//\" {\"a\":[1],\"a\":2} -15 null ");
    MT_RELEASE(seen);
}

TEST(the_heap_agrees_with_a_plain_search) {
    enum { IDS = 50 };
    struct mt_heap heap = {0};
    mt_ids places = {0};
    int64_t keys[IDS] = {0}; /* 0: absent */
    uint64_t seed = 1;
    for (int step = 0; step < 5000; step++) {
        uint32_t id = random_below(&seed, IDS), least = MT_NONE;
        keys[id] = random_below(&seed, 4) ? 1 + random_below(&seed, 20) : 0;
        if (keys[id])
            mt_heap_set(&heap, &places, (struct mt_heap_entry){{0, keys[id], 0}, id, 0});
        else
            mt_heap_remove(&heap, &places, id);
        for (uint32_t i = 0; i < IDS; i++) {
            assert_int_equal(mt_heap_holds(&places, i), keys[i] > 0);
            least = keys[i] && (least == MT_NONE || keys[i] < keys[least]) ? i : least;
        }
        assert_int_equal(heap.count > 0 ? heap.at[0].id : MT_NONE, least);
    }
    while (heap.count > 1) {
        struct mt_heap_entry top = mt_heap_pop(&heap);
        assert_true(mt_heap_before(&top, &heap.at[0]));
    }
    MT_RELEASE(heap);
    MT_RELEASE(places);
}

TEST(maps_keep_everything_as_they_grow) {
    struct mt_map map = {0};
    struct mt_names names = {0};
    for (uint32_t pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < 3000; i++) {
            char name[16];
            snprintf(name, sizeof name, "n%u", i);
            assert_int_equal(mt_names_find(&names, name), pass ? i : MT_NONE);
            assert_int_equal(mt_names_intern(&names, name), i);
            assert_int_equal(mt_map_tally(&map, (uint64_t)i << 40), pass);
        }
    }
    assert_int_equal(map.count, 3000);
    assert_int_equal(mt_map_get(&map, 1), MT_NONE);
    mt_map_release(&map);
    mt_names_release(&names);
}

/* Journals hold these values. The checksums are the published ones (RFC 3720). */
TEST(hashes_never_change) {
    assert_int_equal(mt_crc32c("123456789", 9), 0xe3069283);
    assert_int_equal(mt_crc32c((uint8_t[32]){0}, 32), 0x8a9136aa);
    assert_int_equal(mt_hash_pair(1, 2), 0x81a5c1377856b73);
    assert_int_equal(mt_hash_text(""), 0x48218226ff3cd4bf);
    assert_int_equal(mt_hash_text("more than eight"), 0x463db823600387d9);
}

/* The example of the SipHash paper, and the first vector of its reference code. */
TEST(siphash_gives_the_published_values) {
    const uint64_t key[] = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
    const uint8_t message[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
    assert_int_equal(mt_siphash(key, message, sizeof message), 0xa129ca6149be45e5);
    assert_int_equal(mt_siphash(key, message, 0), 0x726fdb47dd0e0e31);
}

TEST(frames_round_trip_and_wait_for_their_end) {
    mt_buf out = {0};
    size_t begun_at = mt_frame_begin(&out, 7);
    mt_put_uint(&out, UINT64_MAX);
    mt_put_int(&out, INT64_MIN);
    mt_put_text(&out, NULL);
    mt_put_text(&out, "");
    mt_frame_end(&out, begun_at);
    struct mt_reader body = {0};
    uint8_t type;
    for (size_t size = 0; size <= out.count; size++) {
        struct mt_reader stream = mt_reader_of(out.at, size);
        assert_int_equal(mt_frame_next(&stream, &type, &body), size == out.count);
        assert_int_equal(stream.left, size == out.count ? 0 : size);
    }
    assert_int_equal(type, 7);
    assert_int_equal(mt_get_uint(&body), UINT64_MAX);
    assert_int_equal(mt_get_int(&body), INT64_MIN);
    assert_null(mt_get_optional_text(&body));
    assert_string_equal(mt_get_optional_text(&body), "");
    assert_false(body.bad);
    assert_int_equal(mt_get_uint(&body), 0);
    assert_true(body.bad);
    MT_RELEASE(out);
}

static uint32_t count_of(const mt_ids *ids) {
    return (uint32_t)ids->count;
}

TEST(a_value_to_push_sees_the_vector_without_it) {
    mt_ids ids = {0};
    for (uint32_t i = 0; i < 3; i++) {
        MT_PUSH(ids, count_of(&ids));
        assert_int_equal(MT_LAST(ids), i);
    }
    MT_RELEASE(ids);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations),
        cmocka_unit_test(sizes),
        cmocka_unit_test(integers_and_keywords),
        cmocka_unit_test(shown_quantities),
        cmocka_unit_test(text_is_decoded_as_editors_save_it),
        cmocka_unit_test(only_near_words_are_suggested),
        cmocka_unit_test(text_is_split_and_shown_safely),
        cmocka_unit_test(bad_json_is_refused_with_place_and_cause),
        cmocka_unit_test(json_nests_up_to_its_limit),
        cmocka_unit_test(json_is_walked_past_comments_and_trailing_commas),
        cmocka_unit_test(the_heap_agrees_with_a_plain_search),
        cmocka_unit_test(a_value_to_push_sees_the_vector_without_it),
        cmocka_unit_test(maps_keep_everything_as_they_grow),
        cmocka_unit_test(hashes_never_change),
        cmocka_unit_test(siphash_gives_the_published_values),
        cmocka_unit_test(frames_round_trip_and_wait_for_their_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
