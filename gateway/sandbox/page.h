/* One page of a list of sandboxes: which of them a query selects, and in which order. Pure. */
#pragma once

#include "api/resource.h"
#include "gateway/routing/refusal.h"

#define SANDBOX_PAGE_LIMIT 100

struct sandbox_page;

/* NULL after a refusal. */
struct sandbox_page *sandbox_page_new(struct slice query, struct refusal *refusal);
void sandbox_page_free(struct sandbox_page *page);
/* Takes a sandbox that the caller may see, in any order. The page borrows it. */
void sandbox_page_offer(struct sandbox_page *page, const struct resource *resource);
/* NULL past the last. */
const struct resource *sandbox_page_item(const struct sandbox_page *page, size_t index);
/* The `nextToken` of the page that follows, for the caller to free; or NULL. */
char *sandbox_page_next_token(const struct sandbox_page *page);
