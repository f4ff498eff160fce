/* Keeps cede's threads where the process runs, whichever thread used cede first. */
#pragma once

#include <stdbool.h>

/* Before any of cede's threads starts. */
void placement_init(void);

/* The first call of each thread that is no M, and lives as long as the process. Ms inherit from the spawner. */
void placement_join(void);

/* For sysmon: wakes the spawner if the process's affinity has changed. */
void placement_check(void);

/* For the spawner: passes such a change on. False if it must try again later. */
bool placement_follow(void);
