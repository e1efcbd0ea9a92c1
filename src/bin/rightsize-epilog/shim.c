#include "shim.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <slurm/slurm_version.h>

/* Exported by libslurm for PMI and for plugins, but not declared in its public header. */
extern int slurm_forward_data(char **nodelist, char *address, uint32_t len, const char *data);
extern char *slurm_xstrdup(const char *text);
extern void slurm_xfree(void **item);
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
extern sluid_t str2sluid(const char *text);
#endif

#define FLAGS (SHOW_ALL | SHOW_DETAIL | SHOW_LOCAL)

struct sink {
	rightsize_field_fn field;
	void *context;
};

static void text(const struct sink *sink, const char *key, const char *value)
{
	if (value)
		sink->field(sink->context, key, value);
}

static void number(const struct sink *sink, const char *key, uint64_t value)
{
	char digits[24];

	snprintf(digits, sizeof(digits), "%" PRIu64, value);
	text(sink, key, digits);
}

static void number16(const struct sink *sink, const char *key, uint16_t value)
{
	if (value < NO_VAL16)
		number(sink, key, value);
}

static void number32(const struct sink *sink, const char *key, uint32_t value)
{
	if (value < NO_VAL)
		number(sink, key, value);
}

static const char *state_name(uint32_t state)
{
	switch (state & JOB_STATE_BASE) {
	case JOB_PENDING: return "PENDING";
	case JOB_RUNNING: return "RUNNING";
	case JOB_SUSPENDED: return "SUSPENDED";
	case JOB_COMPLETE: return "COMPLETED";
	case JOB_CANCELLED: return "CANCELLED";
	case JOB_FAILED: return "FAILED";
	case JOB_TIMEOUT: return "TIMEOUT";
	case JOB_NODE_FAIL: return "NODE_FAIL";
	case JOB_PREEMPTED: return "PREEMPTED";
	case JOB_BOOT_FAIL: return "BOOT_FAIL";
	case JOB_DEADLINE: return "DEADLINE";
	case JOB_OOM: return "OUT_OF_MEMORY";
	default: return NULL;
	}
}

static uint32_t raw_id(const slurm_job_info_t *job)
{
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
	return job->step_id.job_id;
#else
	return job->job_id;
#endif
}

static void describe(const struct sink *sink, const slurm_job_info_t *job)
{
	number(sink, "JobIDRaw", raw_id(job));
	if (job->array_job_id) {
		number(sink, "ArrayJobID", job->array_job_id);
		number32(sink, "ArrayTaskID", job->array_task_id);
	}
	if (job->het_job_id) {
		number(sink, "HetJobID", job->het_job_id);
		number(sink, "HetJobOffset", job->het_job_offset);
	}
	text(sink, "JobName", job->name);
	text(sink, "Cluster", job->cluster);
	text(sink, "Account", job->account);
	text(sink, "Partition", job->partition);
	text(sink, "QOS", job->qos);
	/* Before 23.02 the script's arguments follow its path. */
	text(sink, SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(23, 2, 0) ? "CommandLine" : "Command", job->command);
	text(sink, "WorkDir", job->work_dir);
	text(sink, "Comment", job->comment);
	text(sink, "AdminComment", job->admin_comment);
	text(sink, "Reservation", job->resv_name);
	text(sink, "Features", job->features);
	text(sink, "State", state_name(job->job_state));
	number32(sink, "WaitStatus", job->exit_code);
	number(sink, "Start", job->start_time);
	number(sink, "End", job->end_time);
	number(sink, "SuspendTime", job->suspend_time);
	number(sink, "SecsPreSuspend", job->pre_sus_time);
	number32(sink, "TimelimitMinutes", job->time_limit);
	number32(sink, "TimeMinMinutes", job->time_min);
	number(sink, "Restarts", job->restart_cnt);
	number(sink, "ResizeTime", job->resize_time);
	number(sink, "BatchFlag", job->batch_flag != 0);
	text(sink, "BatchHost", job->batch_host);
	text(sink, "NodeList", job->nodes);
	text(sink, "ReqTRES", job->tres_req_str);
	text(sink, "AllocTRES", job->tres_alloc_str);
	text(sink, "GresTotal", job->gres_total);
	number32(sink, "NTasks", job->num_tasks);
	number16(sink, "NTasksPerNode", job->ntasks_per_node);
	number16(sink, "CPUsPerTask", job->cpus_per_task);
	number16(sink, "NTasksPerTres", job->ntasks_per_tres);
	number16(sink, "MinCPUsNode", job->pn_min_cpus);
	number16(sink, "ThreadsPerCore", job->threads_per_core);
	number(sink, "Exclusive", job->shared == JOB_SHARED_NONE);
	number(sink, "MemorySet", (job->bitflags & JOB_MEM_SET) != 0);
	if (job->pn_min_memory < NO_VAL64)
		number(sink, job->pn_min_memory & MEM_PER_CPU ? "MemPerCPU" : "MemPerNode",
		       job->pn_min_memory & ~MEM_PER_CPU);
	text(sink, "MemPerTres", job->mem_per_tres);
	text(sink, "CpusPerTres", job->cpus_per_tres);
	text(sink, "TresPerJob", job->tres_per_job);
	text(sink, "TresPerNode", job->tres_per_node);
	text(sink, "TresPerSocket", job->tres_per_socket);
	text(sink, "TresPerTask", job->tres_per_task);
}

const char *rightsize_load_job(uint32_t job_id, rightsize_field_fn field, void *context)
{
	const struct sink sink = { field, context };
	job_info_msg_t *jobs = NULL;
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
	slurm_step_id_t id = SLURM_STEP_ID_INITIALIZER;

	const char *sluid = getenv("SLURM_JOB_SLUID"), *own_id = getenv("SLURM_JOB_ID");

	id.job_id = job_id;
	/* The task whose id is its array's would otherwise come with every other task. */
	if (sluid && own_id && strtoul(own_id, NULL, 10) == job_id)
		id.sluid = str2sluid(sluid);
	if (id.sluid && slurm_load_job(&jobs, id, FLAGS) != SLURM_SUCCESS) {
		/* A requeued job has a new SLUID by now. */
		if (errno != ESLURM_INVALID_JOB_ID)
			return slurm_strerror(errno);
		id.sluid = 0;
	}
#else
	uint32_t id = job_id;
#endif

	if (!jobs && slurm_load_job(&jobs, id, FLAGS) != SLURM_SUCCESS)
		return slurm_strerror(errno);
	for (uint32_t i = 0; i < jobs->record_count; i++) {
		if (!jobs->job_array[i].array_job_id || raw_id(&jobs->job_array[i]) == job_id)
			describe(&sink, &jobs->job_array[i]);
	}
	slurm_free_job_info_msg(jobs);
	return NULL;
}

const char *rightsize_forward(const char *nodes, const char *socket, const char *data, uint32_t length)
{
	/* Slurm may free the list and put the nodes that failed in its place, so it must be from Slurm's allocator. */
	char *nodelist = slurm_xstrdup(nodes);
	int status = slurm_forward_data(&nodelist, (char *)socket, length, data);

	slurm_xfree((void **)&nodelist);
	return status == SLURM_SUCCESS ? NULL : slurm_strerror(status);
}
