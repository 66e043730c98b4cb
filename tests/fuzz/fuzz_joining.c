/* The input as a request to join, as an invitation, and as what a stranger sends to the port. */
#include "fuzz.h"
#include "rundir/invitations.h"

#include <string.h>

#define VERSION "v"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct mt_join_request request;
    if (mt_get_join_request(mt_reader_of(data, size), VERSION, &request))
        MT_ASSERT(strlen(request.version) + strlen(request.network) < size);
    struct mt_invitation invitation, again;
    if (mt_get_invitation(mt_reader_of(data, size), VERSION, &invitation)) {
        mt_buf encoded = {0};
        mt_put_invitation(&encoded, &invitation);
        MT_ASSERT(mt_get_invitation(mt_reader_of(encoded.at, encoded.count), VERSION, &again));
        MT_ASSERT(again.port == invitation.port && again.address_count == invitation.address_count);
        MT_RELEASE(encoded);
    }
    /* A proof holds for its own prover and address only. */
    uint8_t proof[MT_PROOF_BYTES];
    mt_proof_make(&invitation, MT_PROVER_JOB, 1, proof);
    MT_ASSERT(mt_proof_holds(&invitation, MT_PROVER_JOB, 1, proof));
    MT_ASSERT(!mt_proof_holds(&invitation, MT_PROVER_LEADER, 1, proof));
    MT_ASSERT(!mt_proof_holds(&invitation, MT_PROVER_JOB, 2, proof));
    invitation.key[0] ^= 1;
    MT_ASSERT(!mt_proof_holds(&invitation, MT_PROVER_JOB, 1, proof));
    MT_ASSERT(size < MT_PROOF_BYTES || !mt_proof_holds(&invitation, MT_PROVER_JOB, 1, data));
    return 0;
}
