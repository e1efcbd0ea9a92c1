/* What bindgen reads: Slurm's plugin interface, its release number, and src/spank/stepd.c. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <slurm/slurm_version.h>
#include <slurm/spank.h>

/* Whether the site has PrologFlags=RunInJob, under which Slurm never calls the epilogue hook. */
bool rightsize_epilog_runs_in_job(void);
