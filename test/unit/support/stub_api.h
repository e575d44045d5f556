/*
 * A stub API server for unit tests on a virtual process, so that real clients and informers run without a cluster.
 *
 * It answers lists and watches by itself, from the objects that the test has put there. It holds every other request,
 * and every exec, until the test answers. It is no model of the server: it checks no precondition and sets no default.
 *
 * Nothing reaches the client before the test calls virtual_process_advance, for which 0 is enough:
 *
 *     stub_api_put(api, &pool_type, "{'metadata': {'namespace': 'n', 'name': 'a'}}");
 *     virtual_process_advance(process, 0);
 *     stub_api_commit(stub_api_request(api, "PATCH", "/pools/a/status"));
 *     virtual_process_advance(process, 0);
 *
 * In every JSON text given to it, a single quote stands for a double quote.
 */
#pragma once

#include "kube/client.h"

struct stub_api;

struct stub_api *stub_api_new(struct process *process);
/* Frees the client too, so stop its users first. */
void stub_api_free(struct stub_api *api);
struct kube_client *stub_api_client(const struct stub_api *api);

/* Adds or replaces an object, with the next resourceVersion. It keeps its UID, or gets one, unless the text has one. */
PRINTF_LIKE(3) void stub_api_put(struct stub_api *api, const struct object_type *type, const char *format, ...);
/* Applies a merge patch to an object that exists. `key` is `namespace/name`. */
PRINTF_LIKE(4)
void stub_api_patch(struct stub_api *api, const struct object_type *type, const char *key, const char *format, ...);
void stub_api_remove(struct stub_api *api, const struct object_type *type, const char *key);
/* NULL if there is none. */
const cJSON *stub_api_object(const struct stub_api *api, const struct object_type *type, const char *key);

/* While watches are paused they deliver nothing, so caches lag. Lists still show everything. */
void stub_api_pause_watches(struct stub_api *api, bool paused);
/* Forgets the changes so far. A watch that has not delivered them all gets 410. */
void stub_api_compact(struct stub_api *api);

/* A request that waits for the test. It is void once it is answered, and when its client gives up. */
struct stub_request {
    const char *method;
    const char *target; /* path and query */
    const cJSON *body;  /* or NULL */
};

/* The oldest unanswered request with this method and with `part` in its target, or NULL. Either may be NULL for any. */
struct stub_request *stub_api_request(const struct stub_api *api, const char *method, const char *part);
size_t stub_api_request_count(const struct stub_api *api, const char *method, const char *part);
void stub_api_answer(struct stub_request *request, int status, const char *body);
/* The connection breaks after the request was sent. */
void stub_api_fail(struct stub_request *request, const char *cause);
/* Does what the request asks to the objects, shows that on the watches, and answers with the object, or with 404. */
void stub_api_commit(struct stub_request *request);

/* A command that runs until the test ends it. It is void after that, and when its client cancels it. */
struct stub_exec {
    const char *pod, *container;
    const char *command; /* its words, with spaces between them */
    struct buffer input;
};

/* The oldest running exec in this pod, or in any for NULL. NULL if there is none. */
struct stub_exec *stub_api_exec(const struct stub_api *api, const char *pod);
void stub_api_exec_exit(struct stub_exec *exec, const char *output, int exit_code);
/* The connection breaks before the exit status. */
void stub_api_exec_fail(struct stub_exec *exec, const char *cause);
