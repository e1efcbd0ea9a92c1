/* A plugin for Slurm 22.05 whose epilogue does nothing: what Slurm itself spends on having one. */
#pragma GCC visibility push(default)
const char plugin_name[] = "empty";
const char plugin_type[] = "spank";
const unsigned plugin_version = 22 << 16 | 5 << 8;

int slurm_spank_job_epilog(void)
{
	return 0;
}
#pragma GCC visibility pop
