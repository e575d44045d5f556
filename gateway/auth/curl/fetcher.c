#include "gateway/auth/curl/fetcher.h"

#include "base/buffer.h"
#include "base/error.h"
#include "kube/transport/curl/multi.h"

struct curl_fetcher {
    struct fetcher base;
    struct multi *multi;
    const char *authorities;
};

struct fetch {
    struct multi_job job;
    struct fetch_request request;
    struct buffer body;
    bool too_large;
    char failure[CURL_ERROR_SIZE];
};

static size_t on_body(char *bytes, UNUSED size_t size, size_t length, void *context)
{
    struct fetch *fetch = context;
    fetch->too_large = fetch->body.length + length > fetch->request.max_size;
    if (fetch->too_large)
        return 0;
    buffer_append(&fetch->body, bytes, length);
    return length;
}

static void cancel(struct fetch *fetch)
{
    multi_job_stop(&fetch->job);
    curl_easy_cleanup(fetch->job.easy);
    buffer_free(&fetch->body);
    free(fetch);
}

static bool check_answer(const struct fetch *fetch, CURLcode code, struct error *error)
{
    long status = 0;
    curl_easy_getinfo(fetch->job.easy, CURLINFO_RESPONSE_CODE, &status);
    if (fetch->too_large)
        return error_set(error, "the answer is larger than %zu KiB", fetch->request.max_size / 1024);
    if (code != CURLE_OK)
        return error_set(error, "%s", *fetch->failure ? fetch->failure : curl_easy_strerror(code));
    return status == 200 || error_set(error, "the answer has the status %ld%s", status,
                                      status / 100 == 3 ? ", and redirects are not followed" : "");
}

static void on_finished(struct multi_job *job, CURLcode code)
{
    struct fetch *fetch = container_of(job, struct fetch, job);
    struct error error;
    bool answered = check_answer(fetch, code, &error);
    fetch->request.done(fetch->request.context, answered ? NULL : error.message, buffer_slice(&fetch->body));
    cancel(fetch);
}

static struct fetch *start(struct fetcher *base, const struct fetch_request *request)
{
    struct curl_fetcher *fetcher = container_of(base, struct curl_fetcher, base);
    struct fetch *fetch = memory_new(struct fetch);
    CURL *easy = curl_easy_init();
    fetch->job = (struct multi_job){.easy = easy, .finished = on_finished};
    fetch->request = *request;
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (fetcher->authorities)
        curl_easy_setopt(easy, CURLOPT_CAINFO, fetcher->authorities);
    /* Parsing the bundle stalls the loop, and libcurl keeps the result only if there is no directory beside it. */
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "berth");
    /* Fetches are minutes apart, and by then a kept connection may be dead. */
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)request->timeout);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Otherwise, ending a transfer waits for its name lookup. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, fetch->failure);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, fetch);
    multi_job_start(&fetch->job, fetcher->multi);
    return fetch;
}

struct fetcher *curl_fetcher_new(struct loop *loop, const char *authorities)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    struct curl_fetcher *fetcher = memory_new(struct curl_fetcher);
    *fetcher = (struct curl_fetcher){{start, cancel}, multi_new(loop), authorities};
    return &fetcher->base;
}

void curl_fetcher_free(struct fetcher *fetcher)
{
    if (!fetcher)
        return;
    struct curl_fetcher *own = container_of(fetcher, struct curl_fetcher, base);
    struct list retired = {0};
    multi_retire(own->multi, &retired);
    multi_free_retired(&retired);
    free(own);
    curl_global_cleanup();
}
