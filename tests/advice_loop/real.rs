//! Software that we did not write, as `ci/programs` installs it. Each prints a result that every run must repeat.

use crate::workload::{Workload, job};

const ARRAY: &str = "[ -e array.npy ] || python3 make_data.py array";
const TEXT: &str = "[ -e words.txt ] || python3 make_data.py words";
/// These hide Java from a search of the script, as the commands of Picard and GATK do.
const JAVA_TOOL: &str = "javac Table.java; echo 'exec java Table $1' >tool; chmod +x tool";
const JAVA_GARBAGE: &str =
    "javac Heap.java; echo 'java Heap' >garbage; chmod +x garbage; echo -Xmx3g >heap-option";
const FOUR_STAGES: &str = "[ -e words.txt ] || python3 make_data.py words
    javac Table.java; echo 'exec java Table $1' >tool; chmod +x tool";

#[rustfmt::skip]
pub const REAL: &[Workload] = &[
    job("numpy-map-cold", "--mem=16G --time=10", "python3 numpy_map.py").after(ARRAY).cold("array.npy").changes("--mem"),
    job("numpy-map-warm", "--mem=16G --time=10", "python3 numpy_map.py").after(ARRAY).warm("array.npy").changes("--mem").quick(),
    job("lmdb", "--cpus-per-task=4 --mem=16G --time=10", "python3 lmdb_lookups.py").after("python3 make_data.py lmdb").warm("table.lmdb").changes("--cpus-per-task --mem"),
    job("sqlite", "--mem=8G --time=10", "for k in $(seq 25); do sqlite3 rows.db \"select count(*), sum(length(b)) from t where a % 25 = $k\"; done | md5sum").after("python3 make_data.py sqlite").warm("rows.db").changes("--mem"),
    job("grep-again", "--mem=8G --time=10", "for k in $(seq 100 124); do grep -c \"^$k\" words.txt; done | md5sum").after(TEXT).warm("words.txt").changes("--mem"),
    job("sort", "--mem=16G --time=10", "sort words.txt | md5sum").after(TEXT).changes("--mem"),
    job("sort-buffer", "--mem=16G --time=10", "sort -S 2G words.txt | md5sum").after(TEXT).changes("--mem").holds_back("memory"),
    job("zstd", "--cpus-per-task=8 --mem=4G --time=10", "head -c 6M words.txt | zstd -17 --single-thread | md5sum").after(TEXT).changes("--cpus-per-task --mem"),
    job("pool", "--cpus-per-task=2 --mem=8G --time=10", "python3 pool.py").changes("--mem"),
    job("pool-less-one", "--cpus-per-task=16 --mem=8G --time=10", "python3 pool_less_one.py").changes("--mem").holds_back("cores"),
    job("forked-workers", "--mem=16G --time=10", "python3 many_workers.py processes").changes("--mem"),
    job("many-threads", "--mem=16G --time=10", "python3 many_workers.py threads").changes("--mem"),
    job("xargs-waiting", "--cpus-per-task=8 --mem=4G --time=10", "seq 32 | xargs -P $SLURM_CPUS_PER_TASK -I{} sh -c 'sleep 1.5; echo {}' | sort | md5sum").changes("--mem").holds_back("cores"),
    job("gnu-parallel", "--cpus-per-task=8 --mem=4G --time=10", "seq 24 | parallel --will-cite -k -j $SLURM_CPUS_PER_TASK 'sleep 2; echo {}' | md5sum").changes("--mem").holds_back("cores"),
    job("pandas", "--cpus-per-task=8 --mem=32G --time=10", "export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK\npython3 pandas_groups.py").changes("--cpus-per-task --mem"),
    job("pandas-omp", "--cpus-per-task=12 --mem=32G --time=10", "export OMP_NUM_THREADS=6\npython3 pandas_groups.py").changes("--cpus-per-task --mem").holds_back("cores"),
    job("duckdb", "--cpus-per-task=2 --mem=32G --time=10", "python3 duckdb_query.py").changes("--mem"),
    job("r-bootstrap", "--cpus-per-task=4 --mem-per-cpu=4G --time=10", "Rscript bootstrap.R").changes("--cpus-per-task --mem-per-cpu"),
    job("lammps-mpi", "--nodes=1 --ntasks=2 --mem-per-cpu=4G --time=10", "mpirun --mca if_base_retain_loopback 1 --mca oob_tcp_if_include lo --bind-to none -np $SLURM_NTASKS lmp -in melt.lammps -log none | grep '^result'").changes("--mem-per-cpu"),
    job("bwa-samtools", "--cpus-per-task=2 --mem=16G --time=10", "bwa mem -t $SLURM_CPUS_PER_TASK -K 10000000 genome.fa reads.fq 2>/dev/null | samtools sort | samtools view | md5sum").after("python3 make_data.py reads; bwa index genome.fa 2>/dev/null").changes("--mem"),
    job("java-xmx", "--mem=16G --time=10", "java -Xmx2g Heap").after("javac Heap.java").changes("--mem").holds_back("memory"),
    job("java-default-heap", "--mem=8G --time=4:00:00", "java Heap").after("javac Heap.java").changes("--time").holds_back("memory"),
    job("java-with-room", "--mem=32G --time=10", "java Table 600").after("javac Table.java").changes("--mem").holds_back("memory"),
    job("java-in-a-wrapper", "--cpus-per-task=4 --mem=32G --time=10", "./tool 600").after(JAVA_TOOL).changes("--cpus-per-task --mem").holds_back("memory"),
    job("java-told-by-a-variable", "--mem=32G --time=10", "export JAVA_TOOL_OPTIONS=$(cat heap-option)\n./garbage 2>/dev/null").after(JAVA_GARBAGE).changes("--mem").holds_back("memory"),
    job("shared-pool", "--cpus-per-task=2 --mem=16G --time=10", "python3 shared_pool.py fork").changes("--mem"),
    job("four-stages", "--cpus-per-task=2 --mem=32G --time=10", "sort words.txt | md5sum\npython3 pool.py\nRscript bootstrap.R\n./tool 300").after(FOUR_STAGES).changes("--mem").holds_back("memory"),
    job("jupyter-kernel", "--gres=gpu:1 --cpus-per-task=4 --mem=16G --time=4:00:00", "python3 notebook.py 12 2>/dev/null").finds("idle-session"),
    job("one-thread-a-core", "--partition=threads --cpus-per-task=4 --threads-per-core=1 --mem-per-cpu=4G --time=10", "python3 pandas_groups.py").changes("--cpus-per-task --mem-per-cpu").quick(),
    job("no-multithread", "--partition=threads --ntasks=4 --hint=nomultithread --mem-per-cpu=4G --time=10", "python3 pandas_groups.py").changes("--mem-per-cpu"),
    job("two-threads-a-core", "--partition=threads --cpus-per-task=8 --mem-per-cpu=2G --time=10", "Rscript bootstrap.R").changes("--cpus-per-task --mem-per-cpu"),
];
