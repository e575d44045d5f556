#include "gateway/proxy/access_log.h"

#include "base/process.h"
#include "base/text.h"

struct access_entry {
    char *client_ip, *method, *path, *pool, *key, *instance;
    const struct process *process;
    instant began_at;
};

struct access_entry *access_entry_new(const struct process *process, const char *client_ip,
                                      const struct http_head *request, const struct route_match *match)
{
    struct access_entry *entry = memory_new(struct access_entry);
    entry->process = process;
    entry->client_ip = text_copy(client_ip);
    entry->began_at = clock_monotonic(process);
    if (request) {
        entry->method = text_from_slice(request->method);
        entry->path = text_from_slice(request->path);
    }
    if (match) {
        entry->pool = text_copy(match->pool_key);
        entry->key = match->key[0] ? text_copy(match->key) : NULL;
    }
    return entry;
}

void access_entry_set_instance(struct access_entry *entry, const char *instance)
{
    if (entry)
        text_replace(&entry->instance, instance);
}

void access_entry_finish(struct access_entry *entry, const struct request_outcome *outcome)
{
    if (!entry)
        return;
    const struct process *process = entry->process;
    /* Whoever asked for this log wants it at any level. */
    log_write(process, LOG_LEVEL_INFO, "request", "client", entry->client_ip, "method", entry->method, "path",
              entry->path, "pool", entry->pool, "key", entry->key, "instance", entry->instance, "status",
              log_number(outcome->status).text, "reason", outcome->refused ? refusal_name(outcome->reason) : NULL,
              "duration", duration_format(clock_monotonic(process) - entry->began_at).text, NULL);
    free(entry->client_ip);
    free(entry->method);
    free(entry->path);
    free(entry->pool);
    free(entry->key);
    free(entry->instance);
    free(entry);
}
