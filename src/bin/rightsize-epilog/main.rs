//! Runs on every node at a job's end. The only program of ours that links libslurm.

mod libslurm;

fn main() -> std::process::ExitCode {
    spank_rightsize::epilog_main(&libslurm::Linked)
}
