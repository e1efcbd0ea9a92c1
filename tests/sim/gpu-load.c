/* usage: gpu-load [-d DEVICE] [-m MIB] [-w WATTS] [-s SM_PERCENT] PERCENT SECONDS
 * Stands in for a CUDA program: keeps one simulated GPU that busy. DEVICE is numbered as CUDA numbers it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "node.h"

/* CUDA_VISIBLE_DEVICES picks among the devices that the cgroup permits. */
static int find_minor(const struct node *node, unsigned device)
{
	unsigned minors[MAX_GPUS], count = visible_gpus(node, minors);
	const char *list = getenv("CUDA_VISIBLE_DEVICES");

	if (list) {
		for (; device > 0 && list; device--)
			list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL;
		if (!list || *list < '0' || *list > '9')
			return -1;
		device = atoi(list);
	}
	return device < count ? (int)minors[device] : -1;
}

static int find_instance(const struct node *node, int minor)
{
	for (int slot = 0; node->mig && minor == MIG_MINOR && slot < MIG_SLOTS; slot++)
		if (mig_instances[slot] != WHOLE_GPU && may_use_slice(mig_instances[slot]))
			return mig_instances[slot];
	return WHOLE_GPU;
}

static void run(struct gpu *gpu, struct load wanted, uint64_t left)
{
	while (left > 0) {
		struct load *load = &gpu->loads[__atomic_fetch_add(&gpu->load_count, 1, __ATOMIC_SEQ_CST) % MAX_LOADS];

		wanted.start = wanted.beat = now();
		*load = wanted;
		while (left > 0) {
			nap(left < 20000 ? left : 20000);

			uint64_t time = now(), passed = time - load->beat;

			/* We were suspended, and go on as a new load. */
			if (!is_running(load, time))
				break;
			left -= passed < left ? passed : left;
			load->beat = time;
		}
		load->ended = true;
	}
}

int main(int argc, char **argv)
{
	struct node *node = open_node(false);
	struct load load = { .pid = getpid(), .mib = 2000 };
	int device = 0, sm_percent = -1, option, minor;

	while ((option = getopt(argc, argv, "d:m:w:s:")) != -1) {
		switch (option) {
		case 'd': device = atoi(optarg); break;
		case 'm': load.mib = atoi(optarg); break;
		case 'w': load.watts = atoi(optarg); break;
		case 's': sm_percent = atoi(optarg); break;
		default: return 2;
		}
	}
	if (argc - optind != 2) {
		fprintf(stderr, "usage: gpu-load [-d DEVICE] [-m MIB] [-w WATTS] [-s SM_PERCENT] PERCENT SECONDS\n");
		return 2;
	}
	if (!node || (minor = find_minor(node, device)) < 0) {
		fprintf(stderr, "gpu-load: invalid device ordinal %d\n", device);
		return 1;
	}
	load.percent = atoi(argv[optind]);
	load.sm_percent = sm_percent < 0 ? load.percent * 3 / 4 : (unsigned)sm_percent;
	load.instance = find_instance(node, minor);
	run(&node->gpus[minor], load, atof(argv[optind + 1]) * SECOND);
	return 0;
}
