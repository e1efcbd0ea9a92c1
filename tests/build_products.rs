//! What `packaging/install` installs, and how a build that cannot succeed explains itself.

use std::env;
use std::process::{Command, Output};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn installed(path: &str) -> String {
    format!(
        "{ROOT}/target/ci/stage-{}/usr/local/{path}",
        env::var("RIGHTSIZE_TEST_SLURM").as_deref().unwrap_or("22.05")
    )
}

fn printed(program: &str, arguments: &[&str]) -> String {
    let Output { status, stdout, stderr } = Command::new(program).args(arguments).output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn needed(path: &str) -> String {
    printed("readelf", &["--dynamic", &installed(path)])
        .lines()
        .filter(|line| line.contains("NEEDED"))
        .collect()
}

#[test]
fn the_plugin_exports_only_its_hooks_and_its_identity() {
    let symbols = printed(
        "nm",
        &["--dynamic", "--defined-only", "--just-symbols", &installed("lib/slurm/spank_rightsize.so")],
    );
    let hooks = [
        "exit",
        "init",
        "init_post_opt",
        "job_epilog",
        "local_user_init",
        "task_exit",
        "task_init",
        "task_post_fork",
    ];
    let expected = ["name", "type", "version"]
        .map(|name| format!("plugin_{name}"))
        .into_iter()
        .chain(hooks.map(|hook| format!("slurm_spank_{hook}")));
    assert_eq!(symbols.lines().collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn only_the_epilogue_links_libslurm_and_nothing_links_nvml() {
    for path in ["lib/slurm/spank_rightsize.so", "bin/rightsize", "libexec/rightsize/rightsize-sampler"] {
        let needed = needed(path);
        assert!(
            needed.contains("libc.so") && !needed.contains("slurm") && !needed.contains("nvidia"),
            "{path}: {needed}"
        );
    }
    assert!(needed("libexec/rightsize/rightsize-epilog").contains("libslurm.so"));
    let plugin = std::fs::read(installed("lib/slurm/spank_rightsize.so")).unwrap();
    assert!(!plugin.windows(12).any(|bytes| bytes == b"libnvidia-ml"), "the plugin could load NVML");
}

#[test]
fn a_build_that_lacks_something_names_the_package() {
    let empty = tempfile::tempdir().unwrap();
    for (variable, package) in
        [("SLURM_PREFIX", "Install libslurm-dev"), ("LIBCLANG_PATH", "Install libclang-dev")]
    {
        let mut check = Command::new("timeout");
        check
            .args(["900", env!("CARGO"), "check", "--lib", "--locked", "--target-dir"])
            .arg(format!("{ROOT}/target/ci/cargo-lacking"));
        let output = check.env(variable, empty.path()).current_dir(ROOT).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && errors.contains(package), "{errors}");
    }
}

#[test]
fn the_installer_refuses_what_it_cannot_do() {
    for (arguments, complaint) in [
        (&["--prefix", "relative"][..], "absolute"),
        (&["--destdir"], "needs a folder"),
        (&["--force"], "unknown argument"),
    ] {
        let output = Command::new(format!("{ROOT}/packaging/install")).args(arguments).output().unwrap();
        assert!(
            output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(complaint)
        );
    }
}
