#pragma once

/* Has the kernel refuse an optional feature, or "all" of them, to this process and to every one that it starts. */
void go_without(const char *feature);
