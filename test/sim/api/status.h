/* Status bodies, in the real server's words. Each function prints one and returns its HTTP status. */
#pragma once

#include "test/sim/api/catalog.h"

struct api_subject {
    const char *group;
    const char *resource; /* the plural in most answers, and the kind in some */
    const char *name;
};

PRINTF_LIKE(4) int api_status_failure(struct buffer *out, int code, const char *reason, const char *format, ...);
int api_status_not_found(struct buffer *out, struct api_subject subject);
int api_status_already_exists(struct buffer *out, struct api_subject subject, bool deleting);
PRINTF_LIKE(3) int api_status_conflict(struct buffer *out, struct api_subject subject, const char *format, ...);
int api_status_invalid(struct buffer *out, struct api_subject subject, const char *field, const char *cause);
/* `token` goes on from the same key, at the latest version. */
int api_status_token_expired(struct buffer *out, const char *token);
int api_status_deleted(struct buffer *out, struct api_subject subject, const char *uid);
int api_status_created(struct buffer *out);
/* 501, which the real server never sends. */
int api_status_not_modelled(struct buffer *out, const char *what);
