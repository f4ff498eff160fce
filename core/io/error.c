#include <string.h>

#include "cede.h"

const char *cede_strerror(int error)
{
    int number = error < 0 && error != INT32_MIN ? -error : error;
    if (number == CEDE_ENOHOST) return "No such host";
    if (number == CEDE_ELOOKUP) return "Name look-up got no answer";
    if (number == CEDE_EBUDGET) return "CPU budget spent";
    const char *text = strerrordesc_np(number); /* unlike strerror's, its texts are constants */
    return text ? text : "Unknown error";
}
