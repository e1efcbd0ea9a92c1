//! Finds the plugin's line in `plugstack.conf`, for the programs that Slurm does not hand it to.

use std::env;
use std::path::{Path, PathBuf};

use crate::sys::lines::read_small;

const MAX_INCLUDE_DEPTH: u32 = 8;

pub struct PluginLine {
    /// The file that holds it.
    pub file: PathBuf,
    pub is_required: bool,
    pub plugin: PathBuf,
    pub arguments: Vec<String>,
}

/// The words after the plugin's path. Empty if the plugin is not configured on this host.
pub fn plugin_arguments() -> Vec<String> {
    let first = plugstack_file().and_then(|file| plugin_lines(&file).into_iter().next());
    first.map(|line| line.arguments).unwrap_or_default()
}

/// Where Slurm looks, whether or not a file is there. `None` if this host has no `slurm.conf`.
pub fn plugstack_file() -> Option<PathBuf> {
    let slurm_conf = slurm_conf()?;
    let configured = value_in(&read_small(&slurm_conf).ok()?, "PlugStackConfig");
    Some(slurm_conf.parent()?.join(configured.as_deref().unwrap_or("plugstack.conf")))
}

/// Returns the name in this host's `slurm.conf`, for when the controller cannot be asked.
pub fn cluster_name() -> Option<String> {
    value_in(&read_small(&slurm_conf()?).ok()?, "ClusterName")
}

fn slurm_conf() -> Option<PathBuf> {
    let usual = [
        "/etc/slurm/slurm.conf",
        "/run/slurm/conf/slurm.conf",
        "/etc/slurm-llnl/slurm.conf",
        "/usr/local/etc/slurm.conf",
    ];
    let mut candidates =
        env::var_os("SLURM_CONF").map(PathBuf::from).into_iter().chain(usual.map(PathBuf::from));
    candidates.find(|path| path.is_file())
}

fn value_in(slurm_conf: &str, wanted: &str) -> Option<String> {
    slurm_conf.lines().find_map(|line| {
        let (key, value) = line.split('#').next()?.split_once('=')?;
        key.trim().eq_ignore_ascii_case(wanted).then(|| value.trim().trim_matches('"').to_owned())
    })
}

pub fn plugin_lines(file: &Path) -> Vec<PluginLine> {
    search(file, 0)
}

fn search(file: &Path, depth: u32) -> Vec<PluginLine> {
    let of_line = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        let kind = words.next()?;
        let path = words.next()?;
        if kind == "include" && depth < MAX_INCLUDE_DEPTH {
            let included = glob::glob(file.parent()?.join(path).to_str()?).ok()?;
            return Some(included.flatten().flat_map(|file| search(&file, depth + 1)).collect());
        }
        let arguments = words.map(str::to_owned).collect();
        let line =
            PluginLine { file: file.into(), is_required: kind == "required", plugin: path.into(), arguments };
        path.ends_with("spank_rightsize.so").then(|| vec![line])
    };
    read_small(file).unwrap_or_default().lines().filter_map(of_line).flatten().collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn follows_includes_and_skips_comments() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name: &str| directory.path().join(name);
        fs::write(
            path("plugstack.conf"),
            "#optional spank_rightsize.so a=1\nrequired other.so b=2\ninclude *.d\n",
        )
        .unwrap();
        fs::write(path("ours.d"), "optional /x/spank_rightsize.so  store_dir=none # why\r\n").unwrap();
        let [line] = &plugin_lines(&path("plugstack.conf"))[..] else { panic!() };
        assert!(line.file == path("ours.d") && line.arguments == ["store_dir=none"]);
    }
}
