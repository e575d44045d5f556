/* The control calls: create, list, info, connect, set timeout, pause and kill. */
#pragma once

#include "gateway/sandbox/call.h"

call_script sandbox_control_call;
