/* The parts of informer/ that need no server: the splitter, the store and the requester's plan. */
#include "test/unit/unit.h"

#include "base/text.h"
#include "informer/progress_plan.h"
#include "informer/store.h"
#include "kube/splitter.h"
#include "test/unit/support/virtual_process.h"

static struct process *process;

static const struct object_type thing = {"v1", "Thing", "things", sizeof(struct object)};
static struct buffer seen;

static bool note_item(struct splitter *splitter, const cJSON *item)
{
    AUTO_FREE char *text = json_print(item);
    buffer_printf(&seen, "%s%s;", splitter->pruned ? "pruned " : "", text);
    return true;
}

/* What the splitter makes of the text when it comes in pieces of this size. */
static char *split(bool list, const char *text, size_t piece)
{
    struct splitter splitter = {list, note_item};
    struct error error;
    for (size_t at = 0, length = strlen(text); at < length; at += piece) {
        if (splitter_feed(&splitter, (struct slice){text + at, MIN(piece, length - at)}, &error) != SPLIT_MORE) {
            buffer_append_text(&seen, "malformed");
            break;
        }
    }
    buffer_append_text(&seen, buffer_slice(&splitter.envelope).data);
    splitter_reset(&splitter);
    return buffer_take(&seen);
}

static char *with_double_quotes(const char *text)
{
    char *copy = text_copy(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

TEST(streams_split_the_same_at_every_byte)
{
    static const struct {
        bool list;
        const char *text, *expected;
    } cases[] = {
        {false, "{'a':1}\n{'b':'}\\'{\\\\'}\r\n{'c':", "{'a':1};{'b':'}\\'{\\\\'};"},
        {false, "{'object':{'metadata':{'managedFields':[{'x':']'}],'finalizers':['f']}}}",
         "{'object':{'metadata':{'managedFields':null,'finalizers':['f']}}};"},
        {false, "{'object':{'spec':{'t':{'managedFields':[1]}}}}", "{'object':{'spec':{'t':{'managedFields':[1]}}}};"},
        {true, "{'items':[{'metadata':{'managedFields':[[]]}}, {'b':[]}],'metadata':{'continue':'['}}",
         "{'metadata':{'managedFields':null}};{'b':[]};{'items':[],'metadata':{'continue':'['}}"},
        {true, "{'metadata':{'a':{}},'items':null}", "{'metadata':{'a':{}},'items':null}"},
        {false, "<html>", "malformed"},
        {false, "{'a'}", "malformed"},
        {false, "{}}", "{};malformed"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *text = with_double_quotes(cases[i].text);
        AUTO_FREE char *expected = with_double_quotes(cases[i].expected);
        for (size_t piece = 1; piece <= strlen(text); piece++) {
            AUTO_FREE char *result = split(cases[i].list, text, piece);
            assert_string_equal(result, expected);
        }
    }
}

TEST(an_object_too_deep_to_parse_does_not_stop_the_stream)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, "{\"deep\":");
    for (int i = 0; i < 6000; i++)
        buffer_append_text(&text, i < 3000 ? "[" : "]");
    buffer_append_text(&text, ",\"name\":1}{\"next\":2}");
    AUTO_FREE char *result = split(false, text.data, 7);
    assert_true(text_has_prefix(result, "pruned {\"deep\":[[["));
    assert_non_null(strstr(result, "]],\"name\":1};{\"next\":2};"));
}

TEST(an_endless_object_is_refused)
{
    struct splitter splitter = {false, note_item};
    struct error error;
    static char piece[1 << 20] = "{\"";
    memset(piece + 2, 'x', sizeof(piece) - 2);
    int pieces = 1;
    for (; splitter_feed(&splitter, (struct slice){piece, sizeof(piece)}, &error) == SPLIT_MORE; pieces++)
        piece[0] = piece[1] = 'x';
    assert_int_equal(pieces, 17);
    splitter_reset(&splitter);
}

static void put(struct store *store, const char *namespace, const char *name, const char *uid, const char *version)
{
    AUTO_JSON cJSON *json = object_new_json(&thing, namespace, name);
    json_set_string(json_member(json, "metadata"), "uid", uid);
    json_set_string(json_member(json, "metadata"), "resourceVersion", version);
    store_put(store, object_decode(&thing, json));
}

static const char *namespace_of(const void *object)
{
    const char *namespace = ((const struct object *)object)->namespace;
    return text_equal(namespace, "hidden") ? NULL : namespace;
}

static const char *version_of(const void *object)
{
    return object ? ((const struct object *)object)->version : "-";
}

static void note_change(void *index, const void *before, const void *after)
{
    buffer_printf(&seen, "%s>%s:%zu ", version_of(before), version_of(after), informer_index_count(index, "a"));
}

static void end_other(void *other, UNUSED const void *before, UNUSED const void *after)
{
    informer_unsubscribe(other);
}

TEST(subscribers_hear_of_changes_after_the_indexes_show_them)
{
    struct store *store = store_new(process);
    put(store, "a", "early", "u0", "1");
    struct informer_index *index = store_index(store, namespace_of);
    assert_ptr_equal(index, store_index(store, namespace_of));
    struct informer_subscription subscriptions[3];
    store_subscribe(store, &subscriptions[0], end_other, &subscriptions[1]);
    store_subscribe(store, &subscriptions[1], note_change, index);
    store_subscribe(store, &subscriptions[2], note_change, index);

    put(store, "a", "x", "u1", "2");
    put(store, "a", "x", "u1", "3");
    put(store, "a", "x", "u2", "4");
    put(store, "hidden", "x", "u3", "5");
    store_remove(store, "a/early");
    store_remove(store, "a/absent");
    AUTO_FREE char *heard = buffer_take(&seen);
    assert_string_equal(heard, "->2:2 2>3:2 3>-:1 ->4:2 ->5:2 1>-:1 ");
    assert_int_equal(informer_index_count(index, "hidden"), 0);
    store_free(store);
}

TEST(the_requester_acts_only_for_readers)
{
    const enum progress_order leave = PROGRESS_LEAVE;
    const enum progress_order start = PROGRESS_START;
    const enum progress_order stop = PROGRESS_STOP;
    const struct {
        const char *name;
        struct progress_view view;
        struct progress_plan plan;
    } cases[] = {
        {"at rest, no timer", {5000, .paused_until = 5050}, {0}},
        {"a reader is probed at once", {5000, .unprobed_since = 5000}, {start}},
        {"but once a period", {5000, 5040, .unprobed_since = 5000}, {.wake_at = 5040}},
        {"and not beside another probe", {5000, .unprobed_since = 5000, .probing = true}, {0}},
        {"an own write gets a period", {5000, .own_write_since = 4990}, {.wake_at = 5090}},
        {"and then a probe", {5090, .own_write_since = 4990}, {start}},
        {"an unmet target asks for a bookmark", {5000, .behind_since = 4900}, {leave, start, leave, 6900}},
        {"once", {5000, .behind_since = 4900, .watching = true}, {.wake_at = 6900}},
        {"and again if that was too old",
         {6000, .behind_since = 4900, .watching = true, .bookmarked = true},
         {leave, start, leave, 6900}},
        {"after 2 s, everything is compared", {6900, .behind_since = 4900, .watching = true}, {leave, leave, start}},
        {"not back to back", {7000, .behind_since = 4900, .watching = true, .audited_at = 6900}, {.wake_at = 7400}},
        {"among many unrelated objects, much later",
         {6900, .behind_since = 4900, .watching = true, .crowded = true},
         {.wake_at = 11900}},
        {"counted from the first reader who gave up",
         {11900, .behind_since = 10900, .unserved_since = 4900, .watching = true, .crowded = true},
         {leave, leave, start}},
        {"but only while one waits", {11900, .unserved_since = 4900, .crowded = true}, {0}},
        {"the last reader ends only the watch",
         {7000, .probing = true, .watching = true, .auditing = true},
         {leave, stop, leave}},
        {"a relist takes over",
         {7000, .relisting = true, .unprobed_since = 1, .behind_since = 1, .probing = true, .watching = true},
         {stop, stop}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct progress_plan plan = progress_decide(&cases[i].view);
        const struct progress_plan *wanted = &cases[i].plan;
        if (plan.probe != wanted->probe || plan.watch != wanted->watch || plan.audit != wanted->audit ||
            plan.wake_at != wanted->wake_at)
            fail_msg("%s", cases[i].name);
    }
}

TEST(a_selector_is_listed_only_after_a_recent_count_found_few_unrelated_objects)
{
    static const struct {
        struct progress_view view;
        enum progress_probe kind;
    } cases[] = {
        {{5000}, PROGRESS_PROBE_PAGE},
        {{5000, .selective = true}, PROGRESS_PROBE_COUNT},
        {{5000, .selective = true, .counted_at = 4000}, PROGRESS_PROBE_PAGE},
        {{5000, .selective = true, .counted_at = 4000, .crowded = true}, PROGRESS_PROBE_VERSION},
        {{14000, .selective = true, .counted_at = 4000}, PROGRESS_PROBE_COUNT},
        {{14000, .selective = true, .counted_at = 4000, .crowded = true}, PROGRESS_PROBE_COUNT},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_int_equal(progress_choose_probe(&cases[i].view), cases[i].kind);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_split_the_same_at_every_byte),
        cmocka_unit_test(an_object_too_deep_to_parse_does_not_stop_the_stream),
        cmocka_unit_test(an_endless_object_is_refused),
        cmocka_unit_test(subscribers_hear_of_changes_after_the_indexes_show_them),
        cmocka_unit_test(the_requester_acts_only_for_readers),
        cmocka_unit_test(a_selector_is_listed_only_after_a_recent_count_found_few_unrelated_objects),
    };
    process = virtual_process_new(1);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    virtual_process_free(process);
    return failed;
}
