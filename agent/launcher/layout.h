/* The files of an installed agent: the launcher, and beside it a directory with all the rest. */
#pragma once

#define LAYOUT_LAUNCHER "agent"
#define LAYOUT_LIBRARIES "lib"
#define LAYOUT_LOADER "ld.so"
#define LAYOUT_PROGRAM "berth-agent"
