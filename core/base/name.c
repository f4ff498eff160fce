#include "core/base/name.h"

#include <string.h>

#include "core/base/sanitizers.h"

void name_keep(char kept[NAME_KEPT + 1], const char *name)
{
    if (RACES_ARE_CHECKED) sanitizers_ignore_begin();
    size_t length = name ? strnlen(name, NAME_KEPT) : 0;
    if (length) memcpy(kept, name, length);
    if (RACES_ARE_CHECKED) sanitizers_ignore_end();
    kept[length] = 0;
}
