/* Reads the configuration of slurmstepd, or of sbatch. The layout is safe to rely on: Slurm loads only a plugin
 * that was built for its release. */
#include <string.h>

#include <slurm/slurm.h>

#include "spank_wrapper.h"

extern slurm_conf_t slurm_conf __attribute__((weak));

bool rightsize_epilog_runs_in_job(void)
{
#ifdef PROLOG_FLAG_RUN_IN_JOB
	return &slurm_conf != NULL && (slurm_conf.prolog_flags & PROLOG_FLAG_RUN_IN_JOB);
#else
	return false;
#endif
}

bool rightsize_steps_may_have_own_pids(void)
{
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
	return &slurm_conf != NULL && slurm_conf.namespace_plugin && strstr(slurm_conf.namespace_plugin, "linux");
#else
	return false;
#endif
}

bool rightsize_requeues_by_default(void)
{
	return &slurm_conf != NULL && slurm_conf.job_requeue;
}

bool rightsize_appends_by_default(void)
{
	return &slurm_conf != NULL && slurm_conf.job_file_append;
}

const char *rightsize_cluster_name(void)
{
	return &slurm_conf != NULL ? slurm_conf.cluster_name : NULL;
}
