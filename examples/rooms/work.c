#include "work.h"

#include "base/text.h"
#include "journal.h"
#include "now.h"

#include <ctype.h>
#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

#define JOBS_KEPT 1024

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct job {
    char *path;
    struct buffer result;
    instant ends_at;
    int status;
} jobs[JOBS_KEPT];
static size_t jobs_begun;

void work_begin(struct request *request, duration length, int status)
{
    /* Not a count, which a restarted container would give out again. */
    uint64_t id;
    if (getentropy(&id, sizeof id) != 0)
        abort();
    AUTO_FREE char *path = text_format("/jobs/%" PRIx64, id);
    AUTO_FREE char *location = text_format("Location: %s\r\n", path);
    pthread_mutex_lock(&mutex);
    struct job *job = &jobs[jobs_begun++ % JOBS_KEPT];
    text_replace(&job->path, path);
    buffer_free(&job->result);
    buffer_append(&job->result, request->body.data, request->body.length);
    job->ends_at = now_on(CLOCK_MONOTONIC) + length;
    job->status = status;
    pthread_mutex_unlock(&mutex);
    respond_with(request, 202, location, slice_of(NULL));
}

void work_follow_up(struct request *request)
{
    AUTO_BUFFER struct buffer result = {0};
    int status = 404;
    pthread_mutex_lock(&mutex);
    for (struct job *job = jobs; job < jobs + JOBS_KEPT; job++) {
        if (!text_equal(job->path, request->path.data))
            continue;
        if (text_equal(request->method, "DELETE")) {
            text_replace(&job->path, NULL);
            status = 200;
        } else if (now_on(CLOCK_MONOTONIC) < job->ends_at) {
            status = 202;
        } else {
            buffer_append(&result, job->result.data, job->result.length);
            status = job->status;
        }
    }
    pthread_mutex_unlock(&mutex);
    respond_with(request, status, "", buffer_slice(&result));
}

static void split_lines(struct buffer *out, const char *text)
{
    buffer_append_text(out, "[");
    for (const char *line = text; *(line += strspn(line, "\n")); line += strcspn(line, "\n")) {
        buffer_append_text(out, out->length > 1 ? "," : "");
        quote(out, (struct slice){line, strcspn(line, "\n")});
    }
    buffer_append_text(out, "]");
}

static int64_t count_words(const char *text)
{
    int64_t count = 0;
    for (const char *at = text; *at; at++)
        count += !isspace((unsigned char)*at) && (at == text || isspace((unsigned char)at[-1]));
    return count;
}

/* A quote inside a JSON string is escaped, so this pattern only ever matches the member's name. */
static int64_t add_results(const char *outcomes)
{
    static const char member[] = "\"result\":\"";
    int64_t sum = 0;
    for (const char *at = outcomes; (at = strstr(at, member));)
        sum += strtoll(at += strlen(member), NULL, 10);
    return sum;
}

void work_count_words(struct request *request)
{
    AUTO_BUFFER struct buffer answer = {0};
    const char *step = request_header(request, "Berth-Step");
    const char *payload = buffer_slice(&request->body).data;
    if (text_equal(step, "map"))
        split_lines(&answer, payload);
    else
        buffer_printf(&answer, "%" PRId64, text_equal(step, "reduce") ? add_results(payload) : count_words(payload));
    request->note = text_equal(step, "map") ? NULL : answer.data;
    respond(request, 200, answer.data);
}
