/* Writes one run's AdminComment. sacctmgr cannot: it lower-cases the value, and cannot pick one run. */
#include "shim.h"

#include <errno.h>
#include <stdio.h>

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <slurm/slurm_version.h>
#include <slurm/slurmdb.h>

static void *list_of(void *item)
{
	void *list = slurm_list_create(NULL);

	slurm_list_append(list, item);
	return list;
}

static const char *write_if_free(void *connection, slurmdb_job_cond_t *condition, const char *text)
{
	slurmdb_job_rec_t change = { .admin_comment = (char *)text, .derived_ec = NO_VAL }, *row;
	void *rows = slurmdb_jobs_get(connection, condition), *changed;
	const char *problem = NULL;

	if (!rows)
		return slurm_strerror(errno);
	row = slurm_list_count(rows) == 1 ? slurm_list_pop(rows) : NULL;
	if (!row || !row->end) {
		problem = "slurmdbd has no one ended run with that id and time";
	} else if (!row->admin_comment || !row->admin_comment[0]) {
		changed = slurmdb_job_modify(connection, condition, &change);
		if (!changed || slurmdb_connection_commit(connection, true) != SLURM_SUCCESS)
			problem = slurm_strerror(errno);
		if (changed)
			slurm_list_destroy(changed);
	}
	if (row)
		slurmdb_destroy_job_rec(row);
	slurm_list_destroy(rows);
	return problem;
}

const char *rightsize_comment(const char *cluster, uint32_t job_id, uint32_t array_task, uint32_t het_offset,
			      int64_t during, const char *text)
{
	/* A bare id would select every task of an array, and every component of a heterogeneous job. */
	slurm_selected_step_t job = {
		.array_task_id = array_task,
		.het_job_offset = het_offset,
		.step_id = { .job_id = job_id, .step_id = NO_VAL, .step_het_comp = NO_VAL },
	};
	char running[12];
	void *connection = slurmdb_connection_get(NULL);

	if (!connection)
		return slurm_strerror(errno);
	/* Only with a state does the time window hold: this one matches a run that was under way within it. */
	snprintf(running, sizeof(running), "%d", JOB_RUNNING);
	slurmdb_job_cond_t condition = {
		.cluster_list = list_of((char *)cluster),
		.step_list = list_of(&job),
		.state_list = list_of(running),
		.usage_start = during - 1,
		.usage_end = during + 1,
		.db_flags = SLURMDB_JOB_FLAG_NOTSET,
		.flags = JOBCOND_FLAG_DUP | JOBCOND_FLAG_NO_STEP | JOBCOND_FLAG_NO_TRUNC | JOBCOND_FLAG_NO_DEFAULT_USAGE |
			 JOBCOND_FLAG_NO_WHOLE_HETJOB,
	};
	const char *problem = write_if_free(connection, &condition, text);

	slurm_list_destroy(condition.cluster_list);
	slurm_list_destroy(condition.step_list);
	slurm_list_destroy(condition.state_list);
	slurmdb_connection_close(&connection);
	return problem;
}
