/* usage: gpu-sim reset | show | KEY=VALUE...
 * Sets up a node's simulated GPUs. celsius, xid, ecc, throttle and lost apply to every GPU, or to minor=N. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "node.h"

static void reset(struct node *node)
{
	memset(node, 0, sizeof(*node));
	node->booted = now() - 3600 * SECOND;
	node->gpu_count = 4;
	strcpy(node->model, "a100");
	strcpy(node->driver, "550.163.01");
	strcpy(node->fault, "none");
}

static bool set_on_gpu(struct gpu *gpu, const char *key, unsigned value)
{
	if (!strcmp(key, "celsius"))
		gpu->celsius = value;
	else if (!strcmp(key, "xid"))
		gpu->xid = value;
	else if (!strcmp(key, "ecc"))
		gpu->ecc_errors = value;
	else if (!strcmp(key, "throttle"))
		gpu->throttle = value;
	else if (!strcmp(key, "lost"))
		gpu->lost = value;
	else
		return false;
	return true;
}

static bool set(struct node *node, const char *key, const char *value, int *minor)
{
	unsigned number = strtoul(value, NULL, 0);
	char *text = !strcmp(key, "model") ? node->model :
		     !strcmp(key, "driver") ? node->driver :
		     !strcmp(key, "fault") ? node->fault : NULL;

	if (text)
		snprintf(text, sizeof(node->model), "%s", value);
	else if (!strcmp(key, "gpus") && number <= MAX_GPUS)
		node->gpu_count = number;
	else if (!strcmp(key, "mig"))
		node->mig = number;
	else if (!strcmp(key, "mps"))
		node->mps = number;
	else if (!strcmp(key, "minor"))
		*minor = number;
	else
		for (int each = 0; each < MAX_GPUS; each++)
			if ((*minor < 0 || *minor == each) && !set_on_gpu(&node->gpus[each], key, number))
				return false;
	return true;
}

int main(int argc, char **argv)
{
	struct node *node = open_node(argc > 1 && !strcmp(argv[1], "reset"));
	int minor = -1;

	if (!node) {
		perror("gpu-sim");
		return 1;
	}
	for (int i = 1; i < argc; i++) {
		char *value = strchr(argv[i], '=');

		if (value)
			*value++ = '\0';
		if (!strcmp(argv[i], "reset")) {
			reset(node);
		} else if (!strcmp(argv[i], "show")) {
			printf("inits=%u open=%u\n", node->inits, node->inits - node->shutdowns);
		} else if (!value || !set(node, argv[i], value, &minor)) {
			fprintf(stderr, "gpu-sim: unknown setting %s\n", argv[i]);
			return 2;
		}
	}
	return 0;
}
