/* Rows of a listing: JSON objects in an array. */
#pragma once

#include "base/json.h"

/* By one member, a number or a string. Rows that lack it come first. */
void rows_sort(cJSON *rows, const char *member);
