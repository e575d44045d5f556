/* Ways to make the app slow or broken on purpose. README.md describes them. */
#pragma once

#include "server.h"

/* The directives that apply to a handler call, as a query, for the caller to free. */
char *faults_for_call(const struct request *request);
/* Carries directives out. Returns false if they have ended the request. */
bool faults_apply(struct request *request, const char *directives);
/* POST and DELETE /faults. */
void faults_configure(struct request *request);
