/* Sorts a JSON array, which cJSON keeps as a list. */
#include "cli/commands/rows.h"

static int compare(const void *left, const void *right, void *member)
{
    const cJSON *a = json_at(*(cJSON *const *)left, member);
    const cJSON *b = json_at(*(cJSON *const *)right, member);
    int by_number = (json_integer(a, 0) > json_integer(b, 0)) - (json_integer(a, 0) < json_integer(b, 0));
    return by_number ? by_number : strcmp(json_string(a, ""), json_string(b, ""));
}

void rows_sort(cJSON *rows, const char *member)
{
    size_t count = (size_t)cJSON_GetArraySize(rows);
    AUTO_FREE cJSON **all = memory_new_array(cJSON *, count + 1);
    for (size_t i = 0; i < count; i++)
        all[i] = cJSON_DetachItemFromArray(rows, 0);
    qsort_r(all, count, sizeof(cJSON *), compare, (void *)member);
    for (size_t i = 0; i < count; i++)
        cJSON_AddItemToArray(rows, all[i]);
}
