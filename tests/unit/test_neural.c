/* The networks' gradients, the optimiser, and model files. */
#include "learn/learner.h"
#include "neural/model_file.h"
#include "support.h"

#include <math.h>

#define EACH_KIND(kind) for (enum mt_network_kind kind = 0; (kind) < MT_NETWORK_KINDS; (kind)++)

static void fill(float *values, size_t count, struct mt_random *random) {
    for (size_t i = 0; i < count; i++)
        values[i] = (float)mt_random_between(random, -0.5, 0.5);
}

static struct mt_sample random_sample(struct mt_random *random, uint32_t pairs) {
    struct mt_sample sample = {.choice = mt_random_below(random, pairs), .seen.count = pairs};
    for (size_t row = 0; row < MT_MOST_PAIRS; row++)
        fill(sample.seen.rows[row], MT_INPUTS, random);
    for (size_t row = 0; row < MT_HISTORY; row++)
        fill(sample.seen.history[row], MT_INPUTS, random);
    return sample;
}

static struct mt_network *random_network(enum mt_network_kind kind, struct mt_random *random) {
    struct mt_network *network = mt_network_create(kind);
    fill(network->weights, network->count, random);
    return network;
}

/* The sample's target is 0. `units` gets a hash of which units are active. */
static double loss_of(const struct mt_network *network, const struct mt_sample *sample,
                      uint64_t *units) {
    struct mt_pass pass;
    double sum = 0;
    mt_network_forward(network, &sample->seen, &pass);
    *units = 0;
    for (uint32_t row = 0; row < sample->seen.count; row++) {
        sum += exp((double)pass.values[row] - pass.values[sample->choice]);
        for (size_t unit = 0; unit < MT_BLOCK; unit++)
            *units = *units * 5 + (pass.first[row][unit] > 0) + 2U * (pass.second[row][unit] > 0);
    }
    return log(sum) * log(sum) / 2;
}

TEST(gradients_match_finite_differences) {
    EACH_KIND (kind) {
        struct mt_random random = {kind, 0};
        struct mt_learner learner = mt_learner_create(random_network(kind, &random));
        struct mt_sample sample = random_sample(&random, 3);
        mt_learner_add_gradient(&learner, &sample);
        size_t checked = 0, count = learner.network->count;
        for (size_t i = 0; i < count; i++) {
            float *weight = &learner.network->weights[i], was = *weight, step = 0.004F;
            uint64_t units_above, units_below;
            *weight = was + step;
            double above = loss_of(learner.network, &sample, &units_above);
            *weight = was - step;
            double slope = (above - loss_of(learner.network, &sample, &units_below)) / (2 * step);
            *weight = was;
            if (units_above != units_below) /* a kink lies between */
                continue;
            expect(fabs(slope - learner.gradient->weights[i]) < 3e-4 + 0.01 * fabs(slope),
                   "%s, weight %zu: %g, not %g", mt_network_names[kind], i,
                   learner.gradient->weights[i], slope);
            checked += fabs(slope) > 1e-3;
        }
        expect(checked > count / 3, "only %zu of %zu slopes were telling", checked, count);
        mt_learner_release(&learner);
    }
}

TEST(a_value_depends_on_its_own_row_and_only_in_the_recurrent_network_on_history) {
    EACH_KIND (kind) {
        struct mt_random random = {7, 0};
        struct mt_network *network = random_network(kind, &random);
        struct mt_observation seen = random_sample(&random, MT_MOST_PAIRS).seen;
        struct mt_pass all, alone;
        mt_network_forward(network, &seen, &all);
        memcpy(seen.rows[0], seen.rows[13], sizeof seen.rows[0]);
        seen.count = 1;
        mt_network_forward(network, &seen, &alone);
        assert_true(alone.values[0] == all.values[13]);
        fill(seen.history[0], MT_INPUTS, &random);
        mt_network_forward(network, &seen, &alone);
        assert_int_equal(alone.values[0] != all.values[13], kind == MT_NETWORK_RECURRENT);
        mt_network_destroy(network);
    }
}

TEST(adam_first_moves_by_its_rate_and_then_finds_the_bottom_of_a_bowl) {
    struct mt_random random = {1, 0};
    struct mt_learner learner = mt_learner_create(random_network(MT_NETWORK_DQTS, &random));
    float *weights = learner.network->weights;
    for (int step = 0; step < 400; step++) {
        for (size_t i = 0; i < learner.network->count; i++)
            learner.gradient->weights[i] = (float)(i + 1) * (weights[i] - 1);
        mt_adam_step(&learner.adam, learner.network, learner.gradient, 0.05);
        for (size_t i = 0; step == 0 && i < learner.network->count; i++)
            assert_float_equal(weights[i] - learner.target->weights[i], 0.05, 1e-5);
    }
    for (size_t i = 0; i < learner.network->count; i++)
        assert_float_equal(weights[i], 1, 0.01);
    mt_learner_release(&learner);
}

TEST(the_learner_comes_to_prefer_what_paid_and_its_target_lags) {
    struct mt_random random = {2, 0};
    struct mt_learner learner = mt_learner_create(random_network(MT_NETWORK_DENSE, &random));
    struct mt_sample sample = random_sample(&random, 4);
    struct mt_pass pass;
    mt_network_forward(learner.network, &sample.seen, &pass);
    uint32_t good = (mt_best_value(pass.values, 4) + 1) % 4, lags = 0;
    for (uint32_t turn = 0; learner.adam.steps < 20; turn++) {
        sample.choice = turn % 4;
        sample.advantage = sample.choice == good ? 0 : -50;
        mt_learner_take(&learner, &sample, 1, 0.003);
        lags += mt_crc32c(learner.target->output, MT_BLOCK * sizeof(float)) !=
                mt_crc32c(learner.network->output, MT_BLOCK * sizeof(float));
    }
    mt_network_forward(learner.target, &sample.seen, &pass);
    assert_int_equal(mt_best_value(pass.values, 4), good);
    assert_true(lags > 0);
    mt_learner_release(&learner);
}

static void expect_refusal(const mt_buf *file, size_t size, const char *cause) {
    struct mt_error error;
    assert_null(mt_model_decode(mt_reader_of(file->at, size), NULL, &error));
    expect_part(error.text, cause);
}

static void renew_checksum(mt_buf *file) {
    file->count -= 4;
    mt_put_fixed(file, mt_crc32c(file->at, file->count), 4);
}

TEST(a_model_comes_back_whole_or_is_refused) {
    EACH_KIND (kind) {
        struct mt_random random = {3, 0};
        struct mt_error error;
        struct mt_network *network = random_network(kind, &random);
        mt_buf file = mt_model_encode(network, mt_reader_of("more", 4)), extra = {0};
        struct mt_network *copy =
            mt_model_decode(mt_reader_of(file.at, file.count), &extra, &error);
        expect(copy && copy->kind == kind, "%s", error.text);
        assert_memory_equal(copy->weights, network->weights, network->count * sizeof(float));
        assert_string_equal(mt_buf_text(&extra), "more");
        for (size_t at = 0; at < file.count; at += 1 + at / 8) {
            expect_refusal(&file, at, at < 8 ? "not a model" : "cut short");
            file.at[at] ^= 4;
            expect_refusal(&file, file.count, at < 8 ? "not a model" : "damaged");
            file.at[at] ^= 4;
        }
        file.at[8] = 2;
        renew_checksum(&file);
        expect_refusal(&file, file.count, "format 2, and needs a newer mtsched");
        MT_RELEASE(file);
        network->weights[5] = NAN;
        file = mt_model_encode(network, mt_reader_of(NULL, 0));
        expect_refusal(&file, file.count, "do not form a network");
        MT_RELEASE(file);
        MT_RELEASE(extra);
        mt_network_destroy(network);
        mt_network_destroy(copy);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(
            a_value_depends_on_its_own_row_and_only_in_the_recurrent_network_on_history),
        cmocka_unit_test(adam_first_moves_by_its_rate_and_then_finds_the_bottom_of_a_bowl),
        cmocka_unit_test(the_learner_comes_to_prefer_what_paid_and_its_target_lags),
        cmocka_unit_test(a_model_comes_back_whole_or_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
