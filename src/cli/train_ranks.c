/* Orders and samples travel as they lie in memory, since all ranks run one program. An empty order
 * dismisses an actor. */
#include "cli/train_ranks.h"

#include "comm/post.h"
#include "neural/model_file.h"

#include <string.h>

static bool send_order(struct mt_trainer *trainer, uint32_t rank) {
    struct mt_order order;
    if (!mt_trainer_next_order(trainer, &order))
        return false;
    mt_buf message = {0};
    const struct mt_network *network = trainer->learner.target;
    mt_buf_add(&message, &order, sizeof order);
    mt_put_uint(&message, network->kind);
    mt_put_weights(&message, network);
    mt_post_send(rank, message.at, message.count);
    MT_RELEASE(message);
    return true;
}

static void play_alone(struct mt_trainer *trainer) {
    mt_samples samples = {0};
    for (struct mt_order order; mt_trainer_next_order(trainer, &order);) {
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
        playing += send_order(trainer, rank);
    while (playing > 0) {
        playing -= !send_order(trainer, mt_post_receive(&message));
        mt_trainer_take(trainer, (const struct mt_sample *)(const void *)message.at,
                        message.count / sizeof(struct mt_sample));
    }
    MT_RELEASE(message);
}

void mt_train_serve(const struct mt_curriculum *curriculum) {
    mt_buf message = {0};
    mt_samples samples = {0};
    while (mt_post_receive(&message), message.count > 0) {
        struct mt_order order;
        memcpy(&order, message.at, sizeof order);
        struct mt_reader in = mt_reader_of(message.at + sizeof order, message.count - sizeof order);
        struct mt_network *network = mt_network_create((enum mt_network_kind)mt_get_uint(&in));
        mt_get_weights(&in, network);
        mt_act(curriculum, network, order, &samples);
        mt_post_send(0, samples.at, samples.count * sizeof *samples.at);
        mt_network_destroy(network);
    }
    MT_RELEASE(samples);
    MT_RELEASE(message);
}

void mt_train_dismiss(uint32_t ranks) {
    for (uint32_t rank = 1; rank < ranks; rank++)
        mt_post_send(rank, NULL, 0);
}
