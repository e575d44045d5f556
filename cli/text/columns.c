/* Formats each cell twice: once to measure it, and once to place it. */
#include "cli/text/columns.h"

#include "cli/text/display.h"

#define GAP 3

static void append_word(struct buffer *out, const cJSON *value)
{
    AUTO_FREE char *word = display_word(json_string(value, ""));
    buffer_printf(out, "%s%s", out->length ? " " : "", word);
}

/* A row of NULL gives the title. */
static char *cell_of(const struct column *column, const cJSON *row, instant now)
{
    const cJSON *value = json_at(row, column->member);
    struct buffer cell = {0};
    if (!row) {
        buffer_append_text(&cell, column->title);
    } else if (cJSON_IsArray(value)) {
        json_for_each(item, value)
            append_word(&cell, item);
    } else if (value && !cJSON_IsString(value)) {
        buffer_printf(&cell, "%lld", (long long)json_integer(value, 0));
    } else if (value && column->kind == COLUMN_WORD) {
        append_word(&cell, value);
    } else if (value && column->kind == COLUMN_AGE) {
        display_age(&cell, now - json_time(value));
    } else {
        display_escape(&cell, json_string(value, ""));
    }
    if (!cell.length)
        buffer_append_text(&cell, "-");
    return buffer_take(&cell);
}

static void widen(size_t *widths, const struct column *columns, const cJSON *row, instant now)
{
    for (size_t i = 0; columns[i].title; i++) {
        AUTO_FREE char *cell = cell_of(&columns[i], row, now);
        widths[i] = MAX(widths[i], display_width(cell));
    }
}

static void append_row(struct buffer *out, const size_t *widths, const struct column *columns, const cJSON *row,
                       instant now)
{
    for (size_t i = 0; columns[i].title; i++) {
        AUTO_FREE char *cell = cell_of(&columns[i], row, now);
        buffer_printf(out, "%s%*s", cell, columns[i + 1].title ? (int)(widths[i] - display_width(cell) + GAP) : 0, "");
    }
    buffer_append_text(out, "\n");
}

void columns_format(struct buffer *out, const struct column *columns, const cJSON *rows, instant now)
{
    size_t count = 1;
    while (columns[count].title)
        count++;
    AUTO_FREE size_t *widths = memory_new_array(size_t, count);
    widen(widths, columns, NULL, now);
    json_for_each(row, rows)
        widen(widths, columns, row, now);
    append_row(out, widths, columns, NULL, now);
    json_for_each(row, rows)
        append_row(out, widths, columns, row, now);
}
