/* The simulated NVML: every figure, worked out from the jobs' loads.
 * Built with -DOLD_DRIVER it lacks the calls that driver 470 lacks. */
#include <stdlib.h>
#include <string.h>

#include "nvml.h"

/* Real rings hold 71 entries, a sixth of a second apart. */
#define RING_ENTRIES 71
#define RING_PERIOD 166667ULL
#define SLICE_MIB 9728
#define IDLE_SLICE_MIB 13
#define MPS_SERVER_PID 1

static double mean_percent(const struct device *device, uint64_t from, uint64_t to, bool of_multiprocessors)
{
	double sum = 0;

	EACH_LOAD(load, device)
		sum += (double)overlap(load, from, to) * (of_multiprocessors ? load->sm_percent : load->percent);
	sum /= to - from;
	return sum > 100 ? 100 : sum;
}

static unsigned ring_entry(const struct device *device, uint64_t time)
{
	return mean_percent(device, time - RING_PERIOD, time, false) + 0.5;
}

static uint64_t latest_entry(void)
{
	return now() / RING_PERIOD * RING_PERIOD;
}

API nvmlDeviceGetUtilizationRates(const struct device *device, unsigned rates[2])
{
	ENTER(device);
	if (is_split(device))
		return NOT_SUPPORTED;
	rates[0] = ring_entry(device, latest_entry());
	rates[1] = rates[0] / 3;
	return SUCCESS;
}

struct sample {
	u64 time;
	union { double as_double; unsigned as_unsigned; } value;
};

API nvmlDeviceGetSamples(const struct device *device, int type, u64 seen, int *value_type, unsigned *count,
			 struct sample *samples)
{
	const int gpu_utilization = 1, unsigned_int = 1;
	uint64_t latest = latest_entry();
	unsigned fresh = 0;

	ENTER(device);
	if (type != gpu_utilization || is_split(device))
		return NOT_SUPPORTED;
	while (fresh < RING_ENTRIES && latest - fresh * RING_PERIOD > seen)
		fresh++;
	*value_type = unsigned_int;
	if (!samples) {
		*count = RING_ENTRIES;
		return SUCCESS;
	}
	/* The ring of a unified-memory part runs dry when it is idle. */
	if (!fresh || (!model->total_mib && mean_percent(device, latest - fresh * RING_PERIOD, latest, false) == 0))
		return NOT_FOUND;
	if (fresh < *count)
		*count = fresh;
	/* Newest first: callers may not rely on the order. */
	for (unsigned i = 0; i < *count; i++) {
		samples[i].time = latest - i * RING_PERIOD;
		samples[i].value.as_unsigned = ring_entry(device, samples[i].time);
	}
	return SUCCESS;
}

struct memory {
	u64 total, reserved, used;
};

static int read_memory(const struct device *device, struct memory *memory)
{
	bool is_slice = device->instance != WHOLE_GPU;
	uint64_t time = now();

	ENTER(device);
	memory->total = (is_slice ? SLICE_MIB : model->total_mib) * MIB;
	memory->reserved = is_slice ? 0 : model->reserved_mib * MIB;
	memory->used = is_slice ? IDLE_SLICE_MIB * MIB : 0;
	EACH_LOAD(load, device)
		memory->used += is_running(load, time) ? load->mib * MIB : 0;
	return model->total_mib ? SUCCESS : NOT_SUPPORTED;
}

struct memory_v1 {
	u64 total, free, used;
};

API nvmlDeviceGetMemoryInfo(const struct device *device, struct memory_v1 *info)
{
	struct memory memory = { 0 };
	int status = read_memory(device, &memory);

#ifdef OLD_DRIVER
	info->total = memory.total - memory.reserved;
	info->used = memory.used;
#else
	info->total = memory.total;
	info->used = memory.used + memory.reserved;
#endif
	info->free = info->total - info->used;
	return status;
}

static double watts_above_idle(const struct load *load)
{
	if (load->watts)
		return (double)load->watts - model->idle_watts;
	return 15 + load->percent * 3.0 * (model->limit_watts ? model->limit_watts / 400.0 : 0.2);
}

API nvmlDeviceGetPowerUsage(const struct device *device, unsigned *milliwatts)
{
	double watts = model ? model->idle_watts : 0;
	uint64_t time = now();

	ENTER(device);
	EACH_LOAD(load, device)
		watts += is_running(load, time) ? watts_above_idle(load) : 0;
	*milliwatts = watts * 1000;
	return device->instance == WHOLE_GPU ? SUCCESS : NOT_SUPPORTED;
}

API nvmlDeviceGetTotalEnergyConsumption(const struct device *device, u64 *millijoules)
{
	uint64_t time = now();

	ENTER(device);
	double microjoules = (double)(time - node->booted) * model->idle_watts;

	EACH_LOAD(load, device)
		microjoules += overlap(load, node->booted, time) * watts_above_idle(load);
	*millijoules = microjoules / 1000;
	return device->instance == WHOLE_GPU ? SUCCESS : NOT_SUPPORTED;
}

API nvmlDeviceGetEnforcedPowerLimit(const struct device *device, unsigned *milliwatts)
{
	ENTER(device);
	*milliwatts = model->limit_watts * 1000;
	return model->limit_watts ? SUCCESS : NOT_SUPPORTED;
}

API nvmlDeviceGetTemperature(const struct device *device, int sensor, unsigned *celsius)
{
	ENTER(device);
	*celsius = node->gpus[device->minor].celsius;
	if (!*celsius)
		*celsius = 30 + ring_entry(device, latest_entry()) * 3 / 10;
	return sensor == 0 ? SUCCESS : INVALID_ARGUMENT;
}

API nvmlDeviceGetCurrentClocksThrottleReasons(const struct device *device, u64 *reasons)
{
	const u64 idle = 0x1, power_cap = 0x4;

	ENTER(device);
	unsigned percent = ring_entry(device, latest_entry());

	*reasons = node->gpus[device->minor].throttle | (percent == 0 ? idle : percent > 90 ? power_cap : 0);
	return SUCCESS;
}

API nvmlDeviceGetTotalEccErrors(const struct device *device, int type, __attribute__((unused)) int counter, u64 *errors)
{
	const int uncorrected = 1;

	ENTER(device);
	*errors = type == uncorrected ? node->gpus[device->minor].ecc_errors : 0;
	return model->total_mib ? SUCCESS : NOT_SUPPORTED;
}

struct process {
	unsigned pid;
	u64 memory;
	unsigned gpu_instance, compute_instance;
};

/* `stride` is the size of one record, which some drivers get wrong. */
static int list_processes(const struct device *device, unsigned *count, char *records, size_t stride, bool is_listed)
{
	unsigned found = 0;
	uint64_t time = now();

	ENTER(device);
	EACH_LOAD(load, device) {
		struct process process = { load->pid, load->mib * MIB, load->instance, load->instance == WHOLE_GPU ? ~0U : 0 };

		if (is_listed && is_running(load, time) && found++ < *count && records)
			memcpy(memset(records + (found - 1) * stride, 0, stride), &process, sizeof(process));
	}
	bool fits = found <= *count;

	*count = found;
	return fits ? SUCCESS : INSUFFICIENT_SIZE;
}

API nvmlDeviceGetComputeRunningProcesses_v2(const struct device *device, unsigned *count, char *records)
{
	return list_processes(device, count, records, sizeof(struct process), node && !node->mps);
}

struct process_sample {
	unsigned pid;
	u64 time;
	unsigned sm, memory, encoder, decoder;
};

API nvmlDeviceGetProcessUtilization(const struct device *device, struct process_sample *samples, unsigned *count, u64 seen)
{
	uint64_t to = latest_entry(), oldest = to - RING_ENTRIES * RING_PERIOD, from = seen > oldest ? seen : oldest;
	unsigned found = 0;

	ENTER(device);
	if (is_split(device))
		return NOT_SUPPORTED;
	/* One entry for each process that was active since `seen`. */
	EACH_LOAD(load, device) {
		unsigned percent = from < to ? (double)overlap(load, from, to) * load->percent / (to - from) + 0.5 : 0;

		if (percent && found++ < *count && samples)
			samples[found - 1] = (struct process_sample){ node->mps ? MPS_SERVER_PID : load->pid, to, percent, 0, 0, 0 };
	}
	bool fits = found <= *count && samples;

	*count = found;
	return !found ? NOT_FOUND : fits ? SUCCESS : INSUFFICIENT_SIZE;
}

struct event_set {
	struct device *device;
};

API nvmlEventSetCreate(struct event_set **set)
{
	*set = calloc(1, sizeof(**set));
	return SUCCESS;
}

API nvmlEventSetFree(struct event_set *set)
{
	free(set);
	return SUCCESS;
}

API nvmlDeviceRegisterEvents(struct device *device, __attribute__((unused)) u64 types, struct event_set *set)
{
	ENTER(device);
	/* Only errors after this moment are reported. */
	node->gpus[device->minor].xid = 0;
	set->device = device;
	return SUCCESS;
}

struct event {
	struct device *device;
	u64 type, xid;
	unsigned instances[2];
};

API nvmlEventSetWait_v2(struct event_set *set, struct event *event,
			unsigned milliseconds)
{
	const u64 critical_xid = 0x8;
	unsigned xid = set->device ? __atomic_exchange_n(&node->gpus[set->device->minor].xid, 0, __ATOMIC_SEQ_CST) : 0;

	if (!xid) {
		if (milliseconds)
			nap(milliseconds * 1000ULL);
		return TIMEOUT;
	}
	*event = (struct event){ set->device, critical_xid, xid, { ~0U, ~0U } };
	return SUCCESS;
}

#ifndef OLD_DRIVER

API nvmlDeviceGetCurrentClocksEventReasons(const struct device *device, u64 *reasons)
{
	return nvmlDeviceGetCurrentClocksThrottleReasons(device, reasons);
}

struct memory_v2 {
	unsigned version;
	u64 total, reserved, free, used;
};

API nvmlDeviceGetMemoryInfo_v2(const struct device *device, struct memory_v2 *info)
{
	struct memory memory = { 0 };

	if (info->version != (sizeof(*info) | 2 << 24))
		return VERSION_MISMATCH;
	int status = read_memory(device, &memory);

	*info = (struct memory_v2){ info->version, memory.total, memory.reserved, memory.total - memory.reserved - memory.used, memory.used };
	return status;
}

/* Drivers 535.43 to 535.86 made the record 8 bytes longer without renaming the calls. */
static size_t v3_stride(void)
{
	int release = node && !strncmp(node->driver, "535.", 4) ? atoi(node->driver + 4) : 0;

	return sizeof(struct process) + (release >= 43 && release <= 86 ? 8 : 0);
}

API nvmlDeviceGetComputeRunningProcesses_v3(const struct device *device, unsigned *count, char *records)
{
	return list_processes(device, count, records, v3_stride(), node && !node->mps);
}

API nvmlDeviceGetMPSComputeRunningProcesses_v3(const struct device *device, unsigned *count, char *records)
{
	return list_processes(device, count, records, v3_stride(), node && node->mps);
}

struct gpm_sample {
	struct device device;
	uint64_t time;
};

struct gpm_support {
	unsigned version, supported;
};

API nvmlGpmQueryDeviceSupport(const struct device *device, struct gpm_support *support)
{
	ENTER(device);
	support->supported = model->has_gpm;
	return SUCCESS;
}

API nvmlGpmSampleAlloc(struct gpm_sample **sample)
{
	*sample = calloc(1, sizeof(**sample));
	return SUCCESS;
}

API nvmlGpmSampleFree(struct gpm_sample *sample)
{
	free(sample);
	return SUCCESS;
}

API nvmlGpmMigSampleGet(const struct device *device, unsigned instance, struct gpm_sample *sample)
{
	ENTER(device);
	*sample = (struct gpm_sample){ { device->index, device->minor, instance }, now() };
	return model->has_gpm ? SUCCESS : NOT_SUPPORTED;
}

API nvmlGpmSampleGet(const struct device *device, struct gpm_sample *sample)
{
	return nvmlGpmMigSampleGet(device, WHOLE_GPU, sample);
}

struct gpm_request {
	unsigned version, count;
	const struct gpm_sample *earlier, *later;
	struct {
		unsigned id;
		int status;
		double value;
		const char *names[3];
	} metrics[];
};

API nvmlGpmMetricsGet(struct gpm_request *request)
{
	enum { GRAPHICS = 1, MULTIPROCESSORS = 2, TENSOR = 5 };
	const struct device *device = &request->later->device;
	uint64_t from = request->earlier->time, to = request->later->time;

	ENTER(device);
	if (to <= from + 100000)
		return INVALID_ARGUMENT;
	for (unsigned i = 0; i < request->count; i++) {
		unsigned id = request->metrics[i].id;

		request->metrics[i].status = id == GRAPHICS || id == MULTIPROCESSORS || id == TENSOR ? SUCCESS : NOT_SUPPORTED;
		request->metrics[i].value = mean_percent(device, from, to, id != GRAPHICS) / (id == TENSOR ? 2 : 1);
	}
	return SUCCESS;
}

#endif
