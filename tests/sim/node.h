/* A simulated node's GPUs: one shared file that jobs write their loads to and the simulated NVML reads.
 * Nothing here is ever installed. */
#include <stdbool.h>
#include <stdint.h>

#define MAX_GPUS 8
#define MAX_LOADS 1024
#define WHOLE_GPU (-1)
#define MIB (1024ULL * 1024)
#define SECOND 1000000ULL

/* One process's steady use of one GPU. Times are microseconds since 1970. */
struct load {
	uint64_t start;
	/* The last sign of life. A process that falls silent has been killed or suspended. */
	uint64_t beat;
	bool ended;
	int pid;
	int instance;
	unsigned percent, mib, watts, sm_percent;
};

struct gpu {
	unsigned load_count;
	struct load loads[MAX_LOADS];
	bool lost;
	unsigned celsius, xid, ecc_errors, throttle;
};

struct node {
	uint64_t booted;
	unsigned gpu_count;
	/* a100, h100 or gb10. */
	char model[32];
	char driver[32];
	/* none, no-driver, slow-init, hang-init, hang or crash. */
	char fault[32];
	/* Whether the GPU with minor MIG_MINOR is split into slices. */
	bool mig;
	/* Whether MPS runs, so that all work is booked to its server. */
	bool mps;
	unsigned inits, shutdowns;
	/* By minor. */
	struct gpu gpus[MAX_GPUS];
};

#define MIG_MINOR 1
#define MIG_SLOTS 7

/* The GPU instance in each MIG slot; WHOLE_GPU in an empty one. */
extern const int mig_instances[MIG_SLOTS];

/* Maps $GPU_SIM, or /run/gpu-sim. NULL if it is not there and `create` is false. */
struct node *open_node(bool create);
uint64_t now(void);
void nap(uint64_t microseconds);

/* The minors of the GPUs that the caller's device cgroup permits, in PCI order. Returns how many. */
unsigned visible_gpus(const struct node *node, unsigned minors[MAX_GPUS]);
bool may_use_slice(int instance);

bool is_running(const struct load *load, uint64_t time);
/* The microseconds between `from` and `to` during which the load ran. */
uint64_t overlap(const struct load *load, uint64_t from, uint64_t to);
