/* What bindgen reads: Slurm's plugin interface, its release number, and src/node/plugin/stepd.c. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <slurm/slurm_version.h>
#include <slurm/spank.h>

/* Whether the site has PrologFlags=RunInJob, under which Slurm never calls the epilogue hook. */
bool rightsize_epilog_runs_in_job(void);
/* Whether the site has namespace/linux, which can start every slurmstepd but the extern one in a PID namespace. */
bool rightsize_steps_may_have_own_pids(void);
/* JobRequeue and JobFileAppend. */
bool rightsize_requeues_by_default(void);
bool rightsize_appends_by_default(void);
/* NULL if it is not known. */
const char *rightsize_cluster_name(void);
