//! A script for each way in which a request can be tied. Each wastes something else too, which must still be cut.

use crate::workload::{Workload, job};

#[rustfmt::skip]
pub const TIED: &[Workload] = &[
    job("time-min", "--time=8:00:00 --time-min=2:00:00 --mem=200M", "workload sleep=8").changes("--time --time-min").quick(),
    job("signal", "--time=8:00:00 --signal=B:USR1@900 --mem=200M", "trap 'echo out of time; exit 3' USR1\nsleep 45 & wait").changes("--time"),
    job("ntasks-per-gpu", "--gpus=2 --ntasks-per-gpu=1 --ntasks=2 --mem=200M --time=10", "gpu-load 90 8").changes("--gpus --ntasks-per-gpu").quick(),
    job("mincpus", "--mincpus=8 --mem=200M --time=10", "workload until=5").changes("--cpus-per-task --mincpus").computes(),
    job("srun-cores", "--cpus-per-task=8 --mem=4G --time=10", "srun -c 8 workload until=5").changes("--mem").holds_back("cores").computes(),
    job("srun-memory", "--mem=8G --time=4:00:00", "srun --mem=8G workload hold=100 sleep=8").changes("--time").holds_back("memory").quick(),
    job("srun-smaller-step", "--mem=8G --time=10", "srun --mem=2G workload hold=100 sleep=8").changes("--mem").holds_back("memory"),
    job("srun-side-by-side", "--nodes=1 --ntasks=2 --cpus-per-task=4 --mem=8G --time=4:00:00", "for i in 1 2; do srun -n1 -c4 --mem=4G --exact workload hold=50 sleep=8 & done; wait").changes("--time").holds_back("cores memory"),
    job("second-gpu", "--gres=gpu:2 --mem=4G --time=10", "gpu-load -d 1 90 8").changes("--mem").holds_back("gpus").quick(),
    job("second-of-four-gpus", "--gres=gpu:4 --mem=200M --time=10", "gpu-load -d 1 90 8").changes("--gres").holds_back("gpus"),
    job("named-gpus", "--gres=gpu:4 --mem=200M --time=10", "CUDA_VISIBLE_DEVICES=0,1,2 gpu-load 90 8").changes("--gres").holds_back("gpus"),
    job("pbs-lines", "--mem=8G", "#PBS -l walltime=08:00:00\nworkload hold=100 sleep=8").changes("--mem").holds_back("time").quick(),
    job("lines-after-code", "--mem=8G", "set -e\n#SBATCH --time=08:00:00\nworkload hold=100 sleep=8").changes("--mem").holds_back("time"),
    job("two-nodes", "--ntasks=20 --nodes=2 --mem=16G --time=10", "srun workload hold=50 sleep=8").changes("").holds_back("memory"),
    job("two-even-nodes", "--ntasks=32 --mem=16G --time=10", "srun workload hold=30 sleep=8").changes("--mem --ntasks-per-node").computes(),
    job("readme", "--gres=gpu:a100:2 --cpus-per-task=16 --mem=32G --time=1-00:00:00", "workload hold=500 until=8 & gpu-load 85 8; wait").changes("--gres --cpus-per-task --mem --time").computes().quick(),
];
