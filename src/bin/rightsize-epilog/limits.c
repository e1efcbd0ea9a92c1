/* The two small queries about limits that Slurm's commands cannot make: scontrol fetches every node to show one,
 * and leaves out a QOS's flags. */
#include "shim.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <slurm/slurmdb.h>

const char *rightsize_describe_node(const char *name, char **text)
{
	node_info_msg_t *nodes = NULL;
	size_t length;
	FILE *out;

	if (slurm_load_node_single(&nodes, (char *)name, SHOW_ALL) != SLURM_SUCCESS)
		return errno == ESLURM_INVALID_NODE_NAME ? NULL : slurm_strerror(errno);
	if (nodes->record_count == 1 && nodes->node_array->name && (out = open_memstream(text, &length))) {
		const node_info_t *node = nodes->node_array;

		fprintf(out, "CPUEfctv=%u CPUTot=%u Sockets=%u CoresPerSocket=%u ThreadsPerCore=%u ", node->cpus_efctv,
			node->cpus, node->sockets, node->cores, node->threads);
		fprintf(out, "RealMemory=%" PRIu64 " MemSpecLimit=%" PRIu64 " Gres=%s AvailableFeatures=%s",
			node->real_memory, node->mem_spec_limit, node->gres ? node->gres : "",
			node->features ? node->features : "");
		fclose(out);
	}
	slurm_free_node_info_msg(nodes);
	return NULL;
}

static void print_tres(FILE *out, const assoc_mgr_info_msg_t *answer, const uint64_t *limits)
{
	fputc('|', out);
	for (uint32_t i = 0; limits && i < answer->tres_cnt; i++) {
		if (limits[i] < NO_VAL64)
			fprintf(out, "%s=%" PRIu64 ",", answer->tres_names[i], limits[i]);
	}
}

static void print_qos(FILE *out, const assoc_mgr_info_msg_t *answer, const slurmdb_qos_rec_t *qos)
{
	fprintf(out, "%s|%s,%s|", qos->name, qos->flags & QOS_FLAG_OVER_PART_QOS ? "OverPartQOS" : "",
		qos->flags & QOS_FLAG_PART_TIME_LIMIT ? "PartitionTimeLimit" : "");
	if (qos->max_wall_pj < NO_VAL)
		fprintf(out, "%u:%02u:00", qos->max_wall_pj / 60, qos->max_wall_pj % 60);
	print_tres(out, answer, qos->max_tres_pj_ctld);
	print_tres(out, answer, qos->max_tres_pn_ctld);
	print_tres(out, answer, qos->max_tres_mins_pj_ctld);
	print_tres(out, answer, qos->max_tres_pu_ctld);
	print_tres(out, answer, qos->grp_tres_ctld);
	print_tres(out, answer, qos->min_tres_pj_ctld);
	fputc('\n', out);
}

const char *rightsize_describe_qos(char **text)
{
	assoc_mgr_info_request_msg_t request = { .flags = ASSOC_MGR_INFO_FLAG_QOS };
	assoc_mgr_info_msg_t *answer = NULL;
	size_t length;
	FILE *out;

	if (slurm_load_assoc_mgr_info(&request, &answer) != SLURM_SUCCESS)
		return slurm_strerror(errno);
	if (!(out = open_memstream(text, &length))) {
		slurm_free_assoc_mgr_info_msg(answer);
		return slurm_strerror(ENOMEM);
	}
	if (answer && answer->qos_list) {
		void *each = slurm_list_iterator_create(answer->qos_list);

		for (slurmdb_qos_rec_t *qos; (qos = slurm_list_next(each));)
			print_qos(out, answer, qos);
		slurm_list_iterator_destroy(each);
	}
	fclose(out);
	slurm_free_assoc_mgr_info_msg(answer);
	return NULL;
}
