/* Orders and samples travel as they lie in memory, since all ranks run one program. An empty
 * message dismisses an actor. */
#include "cli/train_ranks.h"

#include "comm/training_job.h"
#include "neural/model_file.h"

#include <string.h>

enum { MOST_ORDERS_AT_ONCE = 8, SLICE_SAMPLES = 1024 };

/* Problems differ widely in size. Several at once even that out, so that neither side waits long.
 */
static bool send_orders(struct mt_trainer *trainer, uint32_t rank, uint32_t ranks) {
    uint64_t share = (trainer->round_end - trainer->next_problem) / (2 * (uint64_t)ranks);
    const struct mt_network *network = trainer->learner.target;
    mt_buf message = {0};
    mt_put_uint(&message, network->kind);
    mt_put_weights(&message, network);
    uint64_t count = 0;
    for (struct mt_play_order order;
         count < MT_MIN(share + 1, MOST_ORDERS_AT_ONCE) && mt_trainer_next_order(trainer, &order);
         count++)
        mt_buf_add(&message, &order, sizeof order);
    if (count > 0)
        mt_training_job_send(rank, message.at, message.count);
    MT_RELEASE(message);
    return count > 0;
}

/* In slices, since all at once could overrun the replay memory. */
static void learn_from(struct mt_trainer *trainer, const mt_buf *message) {
    const struct mt_sample *samples = (const void *)message->at;
    size_t count = message->count / sizeof *samples;
    for (size_t first = 0; first < count; first += SLICE_SAMPLES)
        mt_trainer_take(trainer, samples + first, MT_MIN(count - first, SLICE_SAMPLES));
}

static void play_alone(struct mt_trainer *trainer) {
    mt_samples samples = {0};
    for (struct mt_play_order order; mt_trainer_next_order(trainer, &order);) {
        mt_act(&trainer->training->curriculum, trainer->learner.target, order, &samples);
        mt_trainer_take(trainer, samples.at, samples.count);
    }
    MT_RELEASE(samples);
}

void mt_train_round(struct mt_trainer *trainer, uint32_t ranks) {
    if (ranks == 1) {
        play_alone(trainer);
        return;
    }
    mt_buf message = {0};
    uint32_t playing = 0;
    for (uint32_t rank = 1; rank < ranks; rank++)
        playing += send_orders(trainer, rank, ranks);
    while (playing > 0) {
        playing -= !send_orders(trainer, mt_training_job_receive(&message), ranks);
        learn_from(trainer, &message);
    }
    MT_RELEASE(message);
}

void mt_train_serve(const struct mt_curriculum *curriculum) {
    mt_buf message = {0}, answer = {0};
    mt_samples samples = {0};
    while (mt_training_job_receive(&message), message.count > 0) {
        struct mt_reader in = mt_reader_of(message.at, message.count);
        struct mt_network *network = mt_network_create((enum mt_network_kind)mt_get_uint(&in));
        mt_get_weights(&in, network);
        answer.count = 0;
        for (struct mt_play_order order; in.left >= sizeof order;
             in.at += sizeof order, in.left -= sizeof order) {
            memcpy(&order, in.at, sizeof order);
            mt_act(curriculum, network, order, &samples);
            mt_buf_add(&answer, samples.at, samples.count * sizeof *samples.at);
        }
        mt_training_job_send(0, answer.at, answer.count);
        mt_network_destroy(network);
    }
    MT_RELEASE(samples);
    MT_RELEASE(answer);
    MT_RELEASE(message);
}

void mt_train_dismiss(uint32_t ranks) {
    for (uint32_t rank = 1; rank < ranks; rank++)
        mt_training_job_send(rank, NULL, 0);
}
