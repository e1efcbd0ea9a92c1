/* libslurm's calls with signatures that are the same on every Slurm release. */
#include <stdint.h>

/* Receives one field of a job as text. Each job's first field is "JobIDRaw". */
typedef void (*rightsize_field_fn)(void *context, const char *key, const char *value);

/* These need slurm_init first. They return NULL, or a static description of what failed. */
const char *rightsize_load_job(uint32_t job_id, rightsize_field_fn field, void *context);
const char *rightsize_forward(const char *nodes, const char *socket, const char *data, uint32_t length);
/* array_task and het_offset are NO_VAL for a job that has none. A comment that is already there is left alone. */
const char *rightsize_comment(const char *cluster, uint32_t job_id, uint32_t array_task, uint32_t het_offset,
			      int64_t during, const char *text);
/* These two leave NULL, or text for the caller to free. A node is a line with scontrol's keys, and a QOS a row with
 * the columns Name, Flags, MaxWall, MaxTRES, MaxTRESPerNode, MaxTRESMins, MaxTRESPU, GrpTRES and MinTRES. */
const char *rightsize_describe_node(const char *name, char **text);
const char *rightsize_describe_qos(char **text);
