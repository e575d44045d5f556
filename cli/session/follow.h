/* Waits until one object is as a command wants it, and shows progress on standard error meanwhile. */
#pragma once

#include "cli/session/session.h"

enum follow_verdict {
    FOLLOW_WAIT,  /* until the object changes; the words say what for */
    FOLLOW_AGAIN, /* the judge has written to it */
    FOLLOW_DONE,
    FOLLOW_FAILED, /* the words say why */
};

struct follow {
    const struct object_type *type;
    const char *name;
    duration period; /* it is judged at least this often; 0 for every few seconds */
    /* Both are NULL if the object is absent. The judge may use the session. */
    enum follow_verdict (*judge)(void *context, const void *object, const cJSON *json, struct error *words);
    void *context;
};

/* Fails at the session's timeout and at a caught signal too. It outlasts an API server that is away. */
bool follow_object(struct session *session, const struct follow *follow, struct error *error);
/* For a judge that has made a write. A lost race or a server that is away leads to another try. */
enum follow_verdict follow_after_write(enum kube_outcome outcome);
