/* Reads the objects in the API server, as a person with kubectl would. It shares no code with Berth's own api/. */
#pragma once

#include "base/time.h"
#include "test/sim/api/object.h"

#define CLAIMS "persistentvolumeclaims"

bool stored_is(const struct api_object *object, const char *plural);
bool stored_deleting(const struct api_object *object);

/* These take NULL for the object. What is missing reads as "" or 0. */
#define stored_at(object, ...) json_at((object) ? (object)->json : NULL, __VA_ARGS__)
#define stored_text(object, ...) json_string(stored_at(object, __VA_ARGS__), "")
#define stored_number(object, ...) json_integer(stored_at(object, __VA_ARGS__), 0)
#define stored_duration(object, ...) duration_or_zero(stored_at(object, __VA_ARGS__))
duration duration_or_zero(const cJSON *json);
/* A member of the object's condition of that type. */
const char *stored_condition(const struct api_object *object, const char *type, const char *member);
/* The first of its owners, or NULL, and that one's UID. */
const cJSON *stored_owner(const struct api_object *object);
const char *stored_owner_uid(const struct api_object *object);
const char *stored_pool_label(const struct api_object *object);
/* A Pod or a Task that has succeeded or failed. */
bool stored_finished(const struct api_object *object);
bool stored_draining(const struct api_object *pod);
/* The PersistentVolumeClaim in a pod's spec, or "". */
const char *stored_claim_name(const struct api_object *pod);
/* The hash in a claim's label, or "". */
const char *stored_key_hash(const struct api_object *claim);
bool stored_phase_is(const struct api_object *object, const char *phase);
/* A KeyedResource's POOL/KEY. The caller frees it. */
char *stored_pool_and_key(const struct api_object *resource);
