/* Notes what a sandbox's user has asked for and been promised, and judges each answer by docs/sandbox-api.md. */
#pragma once

#include "test/sim/history/answers.h"

enum call_kind { CALL_CREATE, CALL_CONNECT, CALL_SET_TIMEOUT, CALL_PAUSE, CALL_KILL, CALL_WRITE, CALL_READ };

/* A sandbox has one at a time. */
struct user_call {
    enum call_kind kind;
    struct sandbox_record *sandbox;
    duration timeout; /* that the first three kinds ask for */
    struct answer answer;
};

void sandbox_calls_note(const struct user_call *call);
/* Tells whether it was acknowledged. */
bool sandbox_calls_judge(struct records *records, const struct user_call *call);
