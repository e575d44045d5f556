/* Checks of certificates and keys, so that a bad one is reported at the start and by name. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

bool pem_has_certificate(struct slice pem);
bool pem_check_pair(struct slice certificate, struct slice key, struct error *error);
