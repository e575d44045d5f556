/* --jwks-hosts: a list of HOST or HOST:PORT, separated by commas. Pure. The list may be NULL. */
#pragma once

#include "base/error.h"

bool jwks_hosts_check(const char *list, struct error *error);
/* A host that is listed without a port is allowed with any. */
bool jwks_hosts_allow(const char *list, const char *url);
