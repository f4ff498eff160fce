/* cede-stress: tries to starve a task, in one scenario after another. docs/stress.md is its manual. */
#include <err.h>
#include <stdio.h>

#include "judge.h"
#include "options.h"
#include "report.h"
#include "tools/common/spin.h"

int main(int argc, char **argv)
{
    struct options options = options_parse(argc, argv);
    spin_calibrate();
    struct result results[SCENARIOS];
    int count = 0;
    bool passed = true;
    for (int scenario = 0; scenario < SCENARIOS; scenario++) {
        if (!options.chosen[scenario]) continue;
        results[count] = judge_scenario(&scenarios[scenario], &options);
        passed &= result_passed(&results[count]);
        if (!options.json) report_row(&results[count], &options, count == 0);
        count++;
    }
    if (options.json)
        report_json(results, count, &options);
    else
        report_summary(results, count);
    if (fflush(stdout) != 0 || ferror(stdout)) errx(1, "the report could not be written");
    return !passed;
}
