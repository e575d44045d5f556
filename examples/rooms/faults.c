#include "faults.h"

#include "base/text.h"
#include "journal.h"

#include <pthread.h>
#include <unistd.h>

#define RULE_LIMIT 64

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct rule {
    char *query;
    int64_t times;
} rules[RULE_LIMIT];
static size_t rule_count;

void faults_configure(struct request *request)
{
    bool clearing = text_equal(request->method, "DELETE");
    pthread_mutex_lock(&mutex);
    while (clearing && rule_count)
        free(rules[--rule_count].query);
    bool full = rule_count == RULE_LIMIT;
    const char *query = buffer_slice(&request->query).data;
    if (!clearing && !full)
        rules[rule_count++] = (struct rule){text_copy(query), query_number(query, "times", INT64_MAX)};
    pthread_mutex_unlock(&mutex);
    respond(request, full ? 429 : 200, full ? "too many rules" : "ok");
}

static bool allows(const char *query, const char *name, const char *value)
{
    AUTO_FREE char *wanted = query_text(query, name);
    return !wanted || text_equal(wanted, value);
}

static bool matches(const char *query, const struct request *request)
{
    return allows(query, "call", request_header(request, "Berth-Call")) && allows(query, "key", request->key) &&
           allows(query, "step", request_header(request, "Berth-Step")) &&
           allows(query, "job", request_header(request, "Berth-Job")) &&
           allows(query, "attempt", request_header(request, "Berth-Attempt"));
}

static void add_from_key(struct buffer *directives, const struct request *request)
{
    static const char *const words[][2] = {
        {"fail", "status=500"}, {"hang", "hang=1"}, {"drop", "drop=1"}, {"slow", "delay=1000"}};
    for (size_t i = 0; request->key && i < ARRAY_LENGTH(words); i++) {
        AUTO_FREE char *word = text_format("%s-%s", request_header(request, "Berth-Call"), words[i][0]);
        if (strstr(request->key, word))
            buffer_printf(directives, "%s&", words[i][1]);
    }
}

char *faults_for_call(const struct request *request)
{
    struct buffer directives = {0};
    const char *payload = buffer_slice(&request->body).data;
    AUTO_FREE char *line = *payload == '?' ? strndup(payload + 1, strcspn(payload + 1, "\n")) : NULL;
    pthread_mutex_lock(&mutex);
    for (struct rule *rule = rules; rule < rules + rule_count; rule++) {
        if (rule->times > 0 && matches(rule->query, request)) {
            rule->times--;
            buffer_printf(&directives, "%s&", rule->query);
        }
    }
    pthread_mutex_unlock(&mutex);
    if (line && matches(line, request))
        buffer_printf(&directives, "%s&", line);
    add_from_key(&directives, request);
    if (request->query.data && matches(request->query.data, request))
        buffer_append_text(&directives, request->query.data);
    return buffer_take(&directives);
}

static void respond_with_noise(struct request *request, int64_t kibibytes)
{
    char chunk[1024];
    for (size_t i = 0; i < sizeof chunk; i++)
        chunk[i] = (char)i;
    respond_in_chunks(request, (struct slice){chunk, sizeof chunk}, kibibytes, 0);
}

bool faults_apply(struct request *request, const char *directives)
{
    if (!directives || !*directives)
        return true;
    request->last |= query_number(directives, "last", 0) != 0;
    AUTO_FREE char *body = query_text(directives, "body");
    int64_t status = query_number(directives, "status", body ? 200 : 0);
    duration delay = query_number(directives, "hang", 0) ? NEVER : query_number(directives, "delay", 0);
    if (!request_wait(request, delay) || query_number(directives, "drop", 0)) {
        respond_not_at_all(request);
    } else if (query_number(directives, "crash", 0)) {
        journal_event("stop");
        _exit(1);
    } else if (query_number(directives, "noise", 0)) {
        respond_with_noise(request, query_number(directives, "noise", 0));
    } else if (status >= 200 && status <= 599) {
        respond(request, (int)status, body ? body : "as asked");
    } else {
        return true;
    }
    return false;
}
