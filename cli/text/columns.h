/* Lays out JSON objects as a table, so that `-o json` and the table always say the same. */
#pragma once

#include "base/json.h"

enum column_kind {
    COLUMN_TEXT, /* a string or a number */
    COLUMN_WORD, /* a string to paste into a shell, or an array of them */
    COLUMN_AGE,  /* a time, shown as how long ago it was */
};

struct column {
    const char *title, *member;
    enum column_kind kind;
};

/* `columns` ends with a zeroed one. A missing member shows as "-". Every cell is safe for a terminal. */
void columns_format(struct buffer *out, const struct column *columns, const cJSON *rows, instant now);
