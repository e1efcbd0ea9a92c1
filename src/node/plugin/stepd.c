/* Reads slurmstepd's own configuration. The layout is safe to rely on: Slurm loads only a plugin
 * that was built for its release. */
#include <slurm/slurm.h>

#include "spank_wrapper.h"

#ifdef PROLOG_FLAG_RUN_IN_JOB
extern slurm_conf_t slurm_conf __attribute__((weak));

bool rightsize_epilog_runs_in_job(void)
{
	return &slurm_conf != NULL && (slurm_conf.prolog_flags & PROLOG_FLAG_RUN_IN_JOB);
}
#else
bool rightsize_epilog_runs_in_job(void)
{
	return false;
}
#endif
