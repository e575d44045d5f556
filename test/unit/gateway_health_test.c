#include "gateway/routing/health.h"
#include "test/unit/unit.h"

/* What one instance fails at, again and again, and what another does in between. */
struct story {
    const char *name;
    const char *keys;  /* a letter each, or NULL */
    const char *paths; /* a letter each, or NULL if no connection can be made; the other is asked for "g" */
    int other_answers, other_failures;
    duration gap;
    int answers_every; /* rounds, itself */
    bool suspect, failing;
};

static const struct story stories[] = {
    {"it fails what another answers", NULL, "g", 1, 0, SECOND, 0, true, true},
    {"it fails many paths", NULL, "abc", 1, 0, SECOND, 0, true, true},
    {"it cannot be reached", NULL, NULL, 1, 0, SECOND, 0, true, true},
    {"several keys fail", "abc", "g", 1, 0, SECOND, 0, true, true},
    {"the other fails now and then", NULL, "g", 20, 1, SECOND, 0, true, true},
    {"two bad paths", NULL, "ab", 1, 0, SECOND, 0, true, false},
    {"two bad keys", "ab", "g", 1, 0, SECOND, 0, true, false},
    {"one bad path of several keys", "abc", "a", 1, 0, SECOND, 0, true, false},
    {"all fail", NULL, "abc", 0, 1, SECOND, 0, true, false},
    {"it is alone", NULL, "abc", 0, 0, SECOND, 0, true, false},
    {"much of the traffic is bad", NULL, "g", 4, 1, SECOND, 0, true, false},
    {"one burst", NULL, "g", 1, 0, 10, 0, true, false},
    {"it answers now and then", NULL, "g", 1, 0, SECOND, 5, false, false},
};

static struct fingerprint request_for(char path)
{
    return fingerprint_of(slice_of("GET"), (struct slice){&path, 1}, slice_of(""));
}

static struct health play(const struct story *story, struct pool_health *pool)
{
    struct health health = {0}, other = {0};
    const struct fingerprint good = request_for('g');
    for (int round = 1; round <= 100; round++) {
        instant now = round * story->gap;
        const char *keys = story->keys ? story->keys : "k";
        const char key[] = {keys[(size_t)round % strlen(keys)], '\0'};
        struct fingerprint bad = story->paths ? request_for(story->paths[(size_t)round % strlen(story->paths)]) : good;
        health_note_failure(&health, pool,
                            (struct health_failure){story->keys ? key : NULL, story->paths ? &bad : NULL}, now);
        for (int i = 0; i < story->other_answers; i++)
            health_note_answer(&other, pool, &good);
        for (int i = 0; i < story->other_failures; i++)
            health_note_failure(&other, pool, (struct health_failure){.request = &bad}, now);
        if (health.failing && !story->failing)
            break;
        if (story->answers_every && round % story->answers_every == 0)
            health_note_answer(&health, pool, &good);
    }
    return health;
}

TEST(an_instance_is_failing_only_when_nothing_else_explains_its_failures)
{
    for (const struct story *story = stories; story < stories + ARRAY_LENGTH(stories); story++) {
        struct health health = play(story, &(struct pool_health){0});
        if (health_is_suspect(&health) != story->suspect || health.failing != story->failing)
            fail_msg("%s: suspect %d, failing %d", story->name, health_is_suspect(&health), health.failing);
    }
}

TEST(one_answer_clears_a_failing_instance)
{
    struct pool_health pool = {0};
    struct health health = play(&stories[0], &pool);
    const struct fingerprint good = request_for('g');
    health_note_answer(&health, &pool, &good);
    assert_false(health.failing || health_is_suspect(&health));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_instance_is_failing_only_when_nothing_else_explains_its_failures),
        cmocka_unit_test(one_answer_clears_a_failing_instance),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
