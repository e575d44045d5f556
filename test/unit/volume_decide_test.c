#include "unit.h"

#include "base/text.h"
#include "controller/volume/decide.h"

#define NOW 10000
#define TEXT(text) ((char *)(text))
#define ALICES(called) .object.name = (called), .key_id = TEXT("id"), .key = TEXT("alice"), .phase = VOLUME_BOUND
#define SPARE_POD \
    .object = {.name = "p", .uid = "u"}, .volume = &(struct pod_volume) \
    { \
        "n/p", "p", "hash" \
    }

static const struct pool pool = {.keys.volume = {TEXT("data"), .spec_hash = "hash", .retain_for = 100}};
static const struct pool edited = {.keys.volume = {TEXT("data"), .spec_hash = "other", .retain_for = NEVER}};
static const struct pod unused = {SPARE_POD};
static const struct pod running = {SPARE_POD, .running = true};
static const struct pod used = {SPARE_POD, .ledger = {&(struct claim){"alice"}, 1, .used = true}};
static const struct resource alice = {.key = TEXT("alice")};
static const struct volume fresh = {.object.name = "p", .spare_of = TEXT("u")};
static const struct volume adopted = {ALICES("p")};
static const struct volume woken = {ALICES("p"), .woken_for = TEXT("r.1")};
static const struct volume second = {ALICES("q")};
static const struct volume unmarked = {.object.name = "p"};

TEST(only_a_volume_that_holds_no_data_is_deleted_or_given_back)
{
    static const struct {
        const char *title;
        enum spare_action action;
        struct spare_view view;
    } cases[] = {
        {"a new spare", SPARE_CREATE, {&unused, NULL, &pool}},
        {"one of an earlier claim", SPARE_REPLACE_POD, {&unused, NULL, &edited}},
        {"one whose volume has lost its labels", SPARE_REPLACE_POD, {&running, NULL, &pool}},
        {"one on a key's volume", SPARE_REPLACE_POD, {&unused, &adopted, &pool}},
        {"one that waits", SPARE_WAIT, {&running, &fresh, &pool, .owner_lives = true}},
        {"an orphan", SPARE_WAIT, {&running, &fresh, .owner_lives = true}},
        {"one that leaves", SPARE_DELETE, {&running, &fresh, &pool, .leaving = true, .owner_lives = true}},
        {"one that has gone", SPARE_DELETE, {NULL, &fresh}},
        {"a key's volume without a pod", SPARE_WAIT, {NULL, &adopted}},
        {"a volume that names nobody", SPARE_WAIT, {NULL, &unmarked}},
        {"a used pod gets no new volume", SPARE_WAIT, {&used, NULL, &pool, .claimant = &alice}},
        {"a claimed pod", SPARE_ADOPT, {&used, &fresh, &pool, false, true, &alice}},
        {"beside a rival", SPARE_AWAIT_RIVAL, {&used, &fresh, &pool, false, true, &alice, .rivalled = true}},
        {"for a key that has a volume", SPARE_DELETE, {&used, &fresh, &pool, false, true, &alice, 1}},
        {"for a key that has gone", SPARE_DELETE, {&used, &fresh, &pool, false, true}},
        {"an adoption stands", SPARE_WAIT, {&used, &adopted, &pool, .claimant = &alice, 1}},
        {"unless there is a second", SPARE_RETURN, {&used, &adopted, &pool, .claimant = &alice, 2}},
        {"but not once the key has run", SPARE_WAIT, {&used, &adopted, &pool, .claimant = &alice, 2, true}},
        {"or has woken on it", SPARE_WAIT, {&used, &woken, &pool, .claimant = &alice, 2}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        if (spare_decide(&cases[i].view) != cases[i].action)
            fail_msg("%s: %d", cases[i].title, spare_decide(&cases[i].view));
    }
}

TEST(a_volume_expires_only_when_all_is_certain)
{
    static const struct volume old = {ALICES("p"), .stamped = true, .closed_at = NOW - 100};
    static const struct volume recent = {ALICES("p"), .stamped = true, .closed_at = NOW - 99};
    static const struct volume restored = {ALICES("p"), .stamped = true};
    static const struct volume invalid = {.object.error = TEXT("no"), .key_id = TEXT("id"), .closed_at = 1};
    static const struct {
        struct retention_view view;
        struct retention_step step;
    } cases[] = {
        {{&adopted, &pool, .open = true}, {RETENTION_WAIT, NEVER}},
        {{&adopted}, {RETENTION_STAMP, NEVER}},
        {{&restored, &pool}, {RETENTION_STAMP, NEVER}},
        {{&recent, &pool, .confirmed = true}, {RETENTION_WAIT, NOW + 1}},
        {{&old, &pool, .confirmed = true, .reimported = true}, {RETENTION_STAMP, NEVER}},
        {{&old, &pool}, {RETENTION_CONFIRM, NEVER}},
        {{&old, &pool, .confirmed = true}, {RETENTION_DELETE, NEVER}},
        {{&old, &pool, true, true}, {RETENTION_WAIT, NEVER}},
        {{&old, &edited, .confirmed = true}, {RETENTION_WAIT, NEVER}},
        {{&old, NULL, .confirmed = true}, {RETENTION_WAIT, NEVER}},
        {{&invalid, &pool, .confirmed = true}, {RETENTION_WAIT, NEVER}},
        {{&fresh, &pool, .confirmed = true}, {RETENTION_WAIT, NEVER}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct retention_step step = retention_decide(&cases[i].view, NOW);
        if (step.action != cases[i].step.action || step.wake_at != cases[i].step.wake_at)
            fail_msg("case %zu: %d", i, step.action);
    }
}

TEST(a_key_starts_only_on_its_one_volume)
{
#define KEY "id", true, CACHE_READY
    static const struct pod bare = {0};
    static const struct cause refusal = {"No", ""};
    static const struct {
        struct key_volume_view view;
        bool blocked;
        enum volume_mount mount;
        const char *reason;
    } cases[] = {
        {{KEY}},
        {{"id", true, CACHE_PENDING}, true, MOUNT_UNSETTLED, "WaitingForVolume"},
        {{"id", false, CACHE_REFUSED}},
        {{KEY, {1, &adopted}}, false, MOUNT_RIGHT, "Starting"},
        {{KEY, {1, &adopted}, .occupant = &used}, true, MOUNT_RIGHT, "WaitingForClose"},
        {{KEY, {1, &adopted}, NULL, &refusal, NOW + 1}, true, MOUNT_RIGHT, "No"},
        {{KEY, {2, &adopted, &second}}, true, MOUNT_RIGHT, "VolumeDoubled"},
        {{KEY, .pod = &bare}, false, MOUNT_OUTDATED},
        {{KEY, .pod = &used, &fresh}, false, MOUNT_UNSETTLED},
        {{KEY, {1, &second}, .pod = &used, &fresh}, false, MOUNT_WRONG},
        {{KEY, .pod = &used}, false, MOUNT_WRONG},
        {{KEY, {1, &adopted}, .pod = &used, &adopted}, false, MOUNT_RIGHT},
        {{KEY, {1, &adopted}, .pod = &used, &adopted, .relabelling = true}, false, MOUNT_UNSETTLED},
        {{KEY, {1, &adopted}, .pod = &used, &adopted, .relisting = true}, false, MOUNT_UNSETTLED},
        {{KEY, {2, &adopted, &second}, .pod = &used, &adopted}, false, MOUNT_UNSETTLED},
        {{KEY, {2, &adopted, &second}, .pod = &used, &adopted, .touched = true},
         false,
         MOUNT_UNSETTLED,
         "VolumeDoubled"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct key_volume verdict = key_volume_judge(&cases[i].view, NOW);
        AUTO_FREE struct cause *cause = verdict.cause;
        if (verdict.blocked != cases[i].blocked || verdict.mount != cases[i].mount ||
            !text_equal(cause ? cause->reason : NULL, cases[i].reason))
            fail_msg("case %zu: blocked %d, mount %d, %s", i, verdict.blocked, verdict.mount,
                     cause ? cause->reason : "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_volume_that_holds_no_data_is_deleted_or_given_back),
        cmocka_unit_test(a_volume_expires_only_when_all_is_certain),
        cmocka_unit_test(a_key_starts_only_on_its_one_volume),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
