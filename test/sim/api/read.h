/*
 * GET of one object, and lists. The pages of a list all show the version of its first page.
 *
 * Left out: reads at a given resourceVersion, which the real server may answer from a cache that is behind.
 */
#pragma once

#include "test/sim/api/call.h"

/* Both print the answer and return its status. */
int api_get(const struct api_call *call);
int api_list(const struct api_call *call);
