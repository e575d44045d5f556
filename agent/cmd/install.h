/* Copies the running agent, its loader and its libraries into a directory, where any user of any image can run it. */
#pragma once

#include "base/error.h"

bool install(const char *directory, struct error *error);
