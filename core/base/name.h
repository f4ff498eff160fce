/* The names of tasks, as reports keep them. */
#pragma once

/* A name is cut to this many bytes. */
enum { NAME_KEPT = 63 };

/* Copies the start of a name, which may be null. */
void name_keep(char kept[NAME_KEPT + 1], const char *name);
