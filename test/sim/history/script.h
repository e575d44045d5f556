/* What a user tells the app to do. It travels as a request's last path segment, or as the start of a payload. */
#pragma once

#include "base/time.h"

struct script {
    int id; /* of the request, Task or CycleJob; no two have the same */
    int takes;
    int failures; /* how many of a Task's first attempts fail */
};

struct script_text {
    char text[48];
};

struct script_text script_format(struct script script);
/* Zeroed if the text is none. */
struct script script_parse(const char *text);
/* What the app answers when it has done the work. */
struct script_text script_result(int id, int64_t attempt);
