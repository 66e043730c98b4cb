#include "policies/policies.h"

#include "base/units.h"

static const struct mt_policy *const policies[] = {
    &mt_policy_fifo,   &mt_policy_blevel, &mt_policy_heft, &mt_policy_cpop,   &mt_policy_peft,
    &mt_policy_search, &mt_policy_srtf,   &mt_policy_srsf, &mt_policy_learned};

const struct mt_policy *mt_policy_find(const char *name, struct mt_error *error) {
    const char *names[MT_COUNT_OF(policies) + 1] = {0};
    for (size_t i = 0; i < MT_COUNT_OF(policies); i++)
        names[i] = policies[i]->name;
    int index;
    return mt_parse_keyword(name, names, &index, error) ? policies[index] : NULL;
}
