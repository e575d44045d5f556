/* A handler as a Pool declares it: how Berth calls into an instance. */
#pragma once

#include "base/error.h"
#include "base/json.h"

enum handler_kind { HANDLER_NONE, HANDLER_HTTP, HANDLER_EXEC };

struct handler {
    enum handler_kind kind;
    duration timeout; /* 0 if the Pool sets none */
    char *path;
    int port;        /* the Pool's if the handler sets none */
    char **command;  /* ends with NULL */
    char *container; /* the template's first if the handler names none */
    bool direct;
    duration stop_grace; /* of an exec: from SIGTERM to SIGKILL */
    char *name;          /* of a task handler */
    bool allow_args;
};

/* A missing node gives HANDLER_NONE. `spec` is the Pool's; `field` names the handler in errors. */
bool handler_decode(struct handler *handler, const cJSON *json, const cJSON *spec, const char *field,
                    struct error *error);
void handler_destroy(struct handler *handler);

/* Whether it can stand in an HTTP request line as it is. */
bool request_path_valid(const char *path);
