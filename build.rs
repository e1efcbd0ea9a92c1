//! Binds the SPANK interface and compiles the C shims against the Slurm found on this machine.

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    #[cfg(feature = "plugin")]
    if let Err(problem) = plugin::build() {
        println!("cargo::error={problem}");
    }
}

#[cfg(feature = "plugin")]
mod plugin {
    use std::path::{Path, PathBuf};
    use std::{env, fs, panic};

    const EPILOG: &str = "cargo:rustc-link-arg-bin=rightsize-epilog";
    const FULL_LIBRARY: &str = "libslurmfull.so";
    const SHIMS: [&str; 3] = [
        "src/bin/rightsize-epilog/shim.c",
        "src/bin/rightsize-epilog/comment.c",
        "src/bin/rightsize-epilog/limits.c",
    ];

    pub fn build() -> Result<(), String> {
        println!("cargo:rerun-if-env-changed=SLURM_PREFIX");
        println!("cargo:rerun-if-env-changed=SLURM_RUNTIME_PREFIX");
        for source in ["include", "src/node/plugin/stepd.c"].into_iter().chain(SHIMS) {
            println!("cargo:rerun-if-changed={source}");
        }
        let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
        let prefix = slurm_prefix()?;
        // Where that Slurm is on the nodes, when the build reads it from an image.
        let on_nodes = variable("SLURM_RUNTIME_PREFIX").unwrap_or_else(|| prefix.clone());
        println!("cargo:rustc-env=RIGHTSIZE_SLURM_PREFIX={}", on_nodes.display());
        println!("cargo:rerun-if-changed={}", prefix.join("include/slurm").display());

        // Only Slurm's headers are taken from the prefix, which may hold another C library's too.
        let headers = out.join("headers");
        let _ = fs::remove_dir_all(&headers);
        fs::create_dir(&headers)
            .and_then(|()| std::os::unix::fs::symlink(prefix.join("include/slurm"), headers.join("slurm")))
            .map_err(|error| format!("cannot prepare {}: {error}", headers.display()))?;

        bind_spank(&headers, &out)?;
        let compiler = || {
            let mut build = cc::Build::new();
            build.include("include").include(&headers).std("gnu11");
            build
        };
        compiler().file("src/node/plugin/stepd.c").compile("rightsize_stepd");
        // slurmstepd unloads the plugin while thread-local destructors may still point into it.
        println!("cargo:rustc-link-arg-cdylib=-Wl,-z,nodelete");

        // Link arguments for one binary, so that the plugin and the command never need libslurm.
        for object in compiler().files(SHIMS).compile_intermediates() {
            println!("{EPILOG}={}", object.display());
        }
        let library = library_directory(&prefix)?;
        // Slurm's topology and auth plugins call functions that only its full library exports. That has no version
        // in its name, so the public one is linked too: it ties the program and its packages to one release.
        let plugins = plugin_directory(&prefix, &library)?;
        println!("{EPILOG}=-L{}", prefix.join(&plugins).display());
        println!("{EPILOG}=-Wl,--no-as-needed");
        println!("{EPILOG}=-lslurmfull");
        println!("{EPILOG}={}", prefix.join(&library).join("libslurm.so").display());
        println!("{EPILOG}=-Wl,-rpath,{}", on_nodes.join(plugins).display());
        println!("{EPILOG}=-Wl,--allow-shlib-undefined");
        if on_nodes != Path::new("/usr") {
            println!("{EPILOG}=-Wl,-rpath,{}", on_nodes.join(library).display());
        }
        Ok(())
    }

    fn variable(name: &str) -> Option<PathBuf> {
        env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    fn slurm_prefix() -> Result<PathBuf, String> {
        let candidates: Vec<PathBuf> = match variable("SLURM_PREFIX") {
            Some(prefix) => vec![prefix],
            None => env::split_paths(&env::var_os("PATH").unwrap_or_default())
                .filter_map(|directory| directory.join("sbatch").canonicalize().ok())
                .filter_map(|sbatch| sbatch.ancestors().nth(2).map(Path::to_owned))
                .chain(["/usr/local".into(), "/usr".into()])
                .collect(),
        };
        let found = candidates.iter().find(|prefix| prefix.join("include/slurm/spank.h").is_file());
        found.and_then(|prefix| prefix.canonicalize().ok()).ok_or_else(|| {
            let tried: Vec<_> = candidates.iter().map(|prefix| prefix.display().to_string()).collect();
            format!(
                "include/slurm/spank.h is not under {}. Install libslurm-dev (Debian, Ubuntu), slurm-smd-dev \
                 (SchedMD's packages) or slurm-devel (RPM), or set SLURM_PREFIX to where Slurm is installed.",
                tried.join(" or ")
            )
        })
    }

    fn library_directory(prefix: &Path) -> Result<String, String> {
        let multiarch = format!("lib/{}-linux-gnu", env::var("CARGO_CFG_TARGET_ARCH").unwrap_or_default());
        ["lib64".into(), multiarch, "lib".into()]
            .into_iter()
            .find(|directory| prefix.join(directory).join("libslurm.so").exists())
            .ok_or_else(|| {
                format!(
                    "libslurm.so is not under {}. Install libslurm-dev (Debian, Ubuntu) or slurm-devel (RPM).",
                    prefix.display()
                )
            })
    }

    fn plugin_directory(prefix: &Path, library: &str) -> Result<String, String> {
        let mut candidates = ["slurm", "slurm-wlm"].into_iter().map(|name| format!("{library}/{name}"));
        candidates.find(|directory| prefix.join(directory).join(FULL_LIBRARY).exists()).ok_or_else(|| {
            format!(
                "{FULL_LIBRARY} is not under {}. Install slurm-wlm-basic-plugins (Debian, Ubuntu), slurm-smd \
                 (SchedMD's packages) or slurm (RPM).",
                prefix.join(library).display()
            )
        })
    }

    fn bind_spank(headers: &Path, out: &Path) -> Result<(), String> {
        let builder = || {
            bindgen::builder()
                .header("include/spank_wrapper.h")
                .clang_arg(format!("-I{}", headers.display()))
                .allowlist_function(
                    "spank_(context|option_register|get_item|getenv|setenv|unsetenv)|slurm_(info|error|verbose)",
                )
                .allowlist_function("rightsize_.*")
                .allowlist_item("spank_item|ESPANK_SUCCESS|SLURM_VERSION_NUMBER")
                .prepend_enum_name(false)
                .generate_comments(false)
                .formatter(bindgen::Formatter::None)
        };
        // bindgen reports a missing libclang only by panicking.
        let bindings = panic::catch_unwind(|| builder().generate())
            .map_err(|_| {
                "libclang could not be loaded. Install libclang-dev (Debian, Ubuntu) or clang-devel (RPM), \
                 or set LIBCLANG_PATH."
            })?
            .map_err(|error| format!("cannot read Slurm's spank.h: {error}"))?;
        bindings
            .write_to_file(out.join("spank.rs"))
            .map_err(|error| format!("cannot write bindings: {error}"))
    }
}
