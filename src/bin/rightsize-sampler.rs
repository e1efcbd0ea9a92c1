//! Measures one job on one node. The plugin starts it.

fn main() -> std::process::ExitCode {
    spank_rightsize::sampler_main()
}
