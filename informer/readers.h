/* The waits on one informer, as the informer and its progress requester see them. */
#pragma once

#include "base/metrics.h"
#include "informer/informer.h"

struct readers {
    /* A wait that needs the requester is in one of these, each in order of arrival. */
    struct list unprobed, own_writes, probing, behind;
    /* Since when readers have been behind without one being served, those who gave up included. Otherwise 0. */
    instant unserved_since;
    struct heap by_target;
    struct map by_key;
    struct informer_subscription subscription;
    struct series *waiting, *served_after, *timeouts;
};

void readers_init(struct informer *informer);
/* Serves those whose target the store has reached. */
void readers_note_version(struct informer *informer);
/* When the first wait of one of the lists began, or 0. */
instant readers_since(const struct list *list);

/* A LIST begins: it can speak for everyone who waits now, and for no one who comes later. */
void readers_begin_probe(struct readers *readers);
/* Gives those readers their target, or with NULL puts them back. */
void readers_end_probe(struct informer *informer, const char *version);
